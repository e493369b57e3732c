import sys


def test_the_disguise_holds_in_the_client_and_the_agent_and_only_when_asked_for(request, warm):
    is_linux = sys.platform == "linux" and not request.config.getoption("--not-linux")
    asking = "from monkey.agent import files, processes; print(processes.HAS_PROC, bool(files.linux_libc()))"
    assert warm.python(asking) == f"{is_linux} {is_linux}\n"
    # Without /proc, a runner takes the time at which it started from `ps`, which writes it with colons.
    job = warm.run("""grep -aho '"runner": [^]]*' "$MONKEY_HOME"/site/launches/$MONKEY_JOB_ID*/*.record""")
    assert warm.log(job).count(":") == (1 if is_linux else 3)
