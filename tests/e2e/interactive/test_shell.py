"""`monkey shell` on this machine. What each provider must do is in test_shell_everywhere.py."""

import contextlib
import shutil

import pytest

from tests.e2e.shells import Shell
from tests.harness import files_in
from tests.lab import FakeGpus
from tests.terminals import Session

_UNDO = {"PATH": "/elsewhere:/usr/bin:/bin", "GREETING": "undone", "VIRTUAL_ENV": "/elsewhere", "OWN": "kept"}
_POSIX = "".join(f"export {name}={value}\n" for name, value in _UNDO.items()) + "alias hi='echo aliased'; cd /\n"
START_UP_FILES = {
    "bash": (".bashrc", _POSIX),
    "zsh": (".zshrc", _POSIX),
    "dash": (".shrc", _POSIX),
    "fish": (".config/fish/config.fish", _POSIX),
    "tcsh": (".tcshrc", "".join(f"setenv {n} {v}\n" for n, v in _UNDO.items()) + "alias hi 'echo aliased'; cd /\n"),
}


@pytest.mark.parametrize(
    "kind", [k if k == "bash" else pytest.param(k, marks=pytest.mark.soak) for k in START_UP_FILES]
)
def test_start_up_files_are_read_and_do_not_undo_the_jobs_environment(warm, tmp_path, kind):
    if not shutil.which(kind):
        pytest.skip(f"{kind} is not installed")
    name, text = START_UP_FILES[kind]
    home = warm.write(tmp_path / "user" / name, text) and tmp_path / "user"
    warm.write("sub/here", "in the snapshot")
    env = {"HOME": str(home), "ENV": str(home / ".shrc"), "VIRTUAL_ENV": "/ours"}
    with Shell(warm, "--env", "GREETING=it's  $so!", kind=kind, env=env, cwd="sub") as shell:
        assert shell.run("hi") == "aliased"
        assert shell.run("cat here") == "in the snapshot"
        assert shell.run("env printenv GREETING OWN HOME VIRTUAL_ENV MONKEY_KEPT") == f"it's  $so!\nkept\n{home}\n/ours"
        assert shell.run("python -c 'import sys; print(sys.executable)'") == shutil.which(
            "python", path=warm.env["PATH"]
        )
        assert ":/elsewhere" in shell.run("printenv PATH")
        shell.run("false")
        shell.leave()
    assert warm.until_state(shell.id, "succeeded")["command"] == kind


def test_a_crashed_job_is_laid_out_again_and_left_as_it_was(warm):
    warm.write("train.sh", "echo half > model; echo more >> notes; exit 3")
    warm.write("notes", "first\n")
    warm.write("set/rows", "rows")
    flags = ["--data", "set", "--env", "RATE=0.1", "--secret", "KEY", "--retries", "1"]
    job = warm.run(*flags, "sh train.sh", state="failed", env={"KEY": "a-canary"})
    before = warm.info(job)
    warm.write("train.sh", "mended")
    with Shell(warm, job, "--cpus", "2") as shell:
        assert "ran: sh train.sh" in shell.text()
        assert shell.run("cat model set/rows; echo $RATE ${#KEY}; head -c 9 train.sh") == "half\nrows0.1 8\necho half"
        shell.run("echo changed > model")
        assert shell.leave() == 0
    assert warm.until_state(shell.id, "succeeded")["resources"]["cpus"] == 2
    assert warm.info(job) == before and files_in(warm.output(job))["model"] == "half\n"
    assert files_in(warm.output(shell.id))["model"] == "changed\n"


@pytest.mark.soak
def test_a_job_that_wrote_nothing_is_laid_out_too_and_can_follow_the_mend(warm):
    warm.write("train.sh", "exit 3")
    job = warm.run("sh train.sh", state="failed")
    warm.write("train.sh", "mended")
    with Shell(warm, job, "--follow") as shell:
        shell.until_prints("cat train.sh", "mended")


@pytest.mark.soak
def test_the_next_shell_has_the_followed_code_and_takes_the_name(warm):
    warm.write("code", "first")
    with Shell(warm, "--follow") as first:
        warm.write("code", "second")
        first.until_prints("cat code", "second")
        first.leave()
    warm.until_state(first.id, "succeeded")
    with Shell(warm, first.id) as second:
        second.until_prints("cat code", "second")
        with Shell(warm) as third:
            assert "could mean any" in warm("run", "--in", "shell", "true", status=2).stderr
            third.leave()
        warm.until_state(third.id, "succeeded")
        assert warm.info("shell")["id"] == second.id
        second.leave()
    warm.until_state(second.id, "succeeded")
    assert warm.info("shell")["id"] == third.id


@pytest.mark.parametrize("persist", ["[saved]", pytest.param("false", marks=pytest.mark.soak)])
def test_a_shells_checkpoints_have_all_its_work_whatever_the_job_persists(warm, persist):
    warm.write("job.yml", f"persist: {persist}\n")
    with Shell(warm) as shell:
        shell.run("echo by hand > note")
        warm.act(shell.id, "pause")
        warm.until_state(shell.id, "paused")
        warm.act(shell.id, "resume")
        shell.expect(f"({shell.id[-3:]}) ", times=3)
        assert shell.run("cat note") == "by hand"


def test_following_keeps_what_the_shell_wrote_and_sends_no_key(warm):
    token = "ghp_" + "a1B2c3D4e5F6" * 3
    warm.git("init")
    for path in ("a.py", "both.py", "doomed.py", "edited.py", "pkg/old.py", "kind"):
        warm.write(path, "first")
    warm.write(".gitignore", "*.log\n")
    listing = "find . -name .git -prune -o ! -type d -print | sort | xargs"
    with Shell(warm, "--follow") as shell:
        shell.run("for each in both.py edited.py made; do echo ours > $each; done; mkdir pkg/__pycache__")
        warm.write("run.log", "ignored")
        warm.write("id_rsa", "-----BEGIN OPENSSH PRIVATE KEY-----\n" + "b3BlbnNzaC1rZXktdjEAAAAA\n" * 9)
        for path in ("both.py", "made", "a.py"):
            warm.write(path, "second", mode=0o755)
        for path in ("doomed.py", "edited.py", "kind"):
            (warm.project / path).unlink()
        (warm.project / "pkg").rename(warm.project / "moved")
        (warm.project / "link").symlink_to("a.py")
        warm.write("kind/deep/last.py", "new")
        wanted = "./.gitignore ./a.py ./both.py ./edited.py ./kind/deep/last.py ./link ./made ./moved/old.py"
        shell.until(lambda: shell.run(listing).endswith(wanted), "the project's files")
        assert shell.run("cat link both.py edited.py made; test -x a.py && test ! -e pkg && echo yes").split() == [
            "secondours",
            "ours",
            "ours",
            "yes",
        ]
        assert shell.text().count("`both.py` was written in this shell") == 1

        warm.write("a.py", f"TOKEN = '{token}'")
        shell.expect("not followed, since it holds a key now: a.py")
        shell.run("rm both.py")
        shell.until_prints("cat both.py a.py 2> /dev/null", "secondsecond")
        assert shell.leave() == 0
    warm.until_state(shell.id, "succeeded")
    assert files_in(out := warm.output(shell.id)) == {"edited.py": "ours\n", "made": "ours\n"}
    assert not [each for each in out.iterdir() if each.is_dir()]


def test_a_script_that_is_adapted_to_the_jobs_folder_follows_until_the_shell_edits_it(warm):
    warm.write("tool.py", "print(__file__)")
    line = f"python {warm.project}/tool.py"
    warm.write("run.sh", f"{line}; echo first")
    with Shell(warm, "--follow") as shell:
        copy = shell.run("sh run.sh").split()[0]
        assert not copy.startswith(str(warm.project))
        for word in ("second", "third"):
            warm.write("run.sh", f"{line}; echo {word}")
            shell.until_prints("sh run.sh", f"{copy}\n{word}")
        shell.run("echo echo ours > run.sh")
        warm.write("run.sh", f"{line}; echo fourth")
        shell.expect("`run.sh` was written in this shell")
        assert shell.run("sh run.sh") == "ours"


def test_a_queued_shell_says_why_and_ctrl_c_leaves_nothing_queued(warm):
    warm.until_state(warm.submit("--cpus", "4", warm.gate().wait), "running")
    with Shell(warm, waits=True) as shell:
        shell.expect("has 0 of 4 CPUs free")
        shell.type("\x03")
        assert shell.wait() == 130
    assert warm.info(shell.id)["state"] == "cancelled"


@pytest.mark.soak
def test_an_idle_shell_warns_and_ends_but_not_while_anything_runs_in_it(warm):
    first, second = warm.gate("first"), warm.gate("second")
    warm.write("wait.py", f"import os, time\nwhile not os.path.exists('{first.path}'): time.sleep(0.1)")
    with contextlib.ExitStack() as held:
        busy = held.enter_context(Shell(warm, "--idle-timeout", "12s"))
        busy.run("(python wait.py &)")
        host = held.enter_context(Shell(warm, "--idle-timeout", "12s"))
        warm.until_state(warm.submit("--in", host.id, second.wait), "running")
        with Shell(warm, "--idle-timeout", "15s") as idle:  # It outlasts the limit of the others.
            assert "It ends after 15s" in idle.text()
            idle.run("echo kept > result")
            idle.expect("gives its resources back in 5s")
            assert idle.wait() == 0 and "it was idle for 15s" in idle.text()
        assert warm.until_state(idle.id, "succeeded")["reason"] == "it was idle for 15s"
        assert files_in(warm.output(idle.id)) == {"result": "kept\n"}
        assert [warm.info(each.id)["state"] for each in (busy, host)] == ["running"] * 2
        first.open()
        second.open()
        for each in (busy, host):
            each.expect("it was idle for 12s")


@pytest.mark.soak
def test_a_program_with_a_shell_of_its_own_is_work_and_a_nested_shell_is_not(warm):
    warm.write("agent.py", "import subprocess\nkept = subprocess.Popen('bash', stdin=subprocess.PIPE)\ninput()")
    with Shell(warm, "--idle-timeout", "9s") as busy:
        busy.type("python agent.py\r")
        with Shell(warm, "--idle-timeout", "15s") as nested:  # It outlasts the limit of the other.
            nested.type("bash\r")
            nested.expect("it was idle for 15s")
        assert warm.info(busy.id)["state"] == "running"


@pytest.mark.soak
def test_jobs_in_a_shell_get_its_gpu_and_a_sweep_goes_one_by_one(monkey, tmp_path):
    gpus = FakeGpus(tmp_path / "bin", ["A100", "A100"])
    monkey.env["PATH"] = f"{gpus.folder}:{monkey.env['PATH']}"
    monkey.until_state(monkey.submit("--gpus", "1", monkey.gate().wait), "running")
    with Shell(monkey, "--gpus", "1") as shell:
        assert shell.run("echo $CUDA_VISIBLE_DEVICES") == "1"
        gpus.hold(1)
        assert monkey("run", "-f", "--in", "shell", "echo $CUDA_VISIBLE_DEVICES").stdout == "1\n"
        assert f"start in the shell {shell.id}" in monkey("run", "--dry-run", "--in", "shell", "true").stdout
        alone = f"mkdir {tmp_path}/busy && sleep 0.2 && rmdir {tmp_path}/busy && echo {{n}}"
        sweep = monkey.sweep("--in", shell.id, "-P", "n=1..3", alone)
        monkey("wait", sweep["id"])
        with Session(monkey, "run", "-t", "--in", shell.id, "read line; echo got $line; exit 4") as user:
            user.expect("detaches")
            user.type("this\r")
            assert user.wait() == 4 and "got this" in user.text()


def test_mistakes_get_the_next_step(warm):
    job = warm.until_state(warm.submit(warm.gate().wait), "running")["id"]
    assert "needs a terminal" in warm("shell", status=2).stderr
    assert "monkey ssh JOB COMMAND" in warm("shell", job, "nvidia-smi", status=2).stderr
    assert "is no shell" in warm("run", "--in", job, "true", status=2).stderr
    assert "--gpus does not apply" in warm("run", "--in", job, "--gpus", "0", "true", status=2).stderr
    for words, advice in [((job, "--follow"), "--follow does not apply"), (("--idle-timeout", "0"), "--idle-timeout:")]:
        with Session(warm, "shell", *words, size=(24, 200)) as user:
            assert user.wait() == 2 and advice in user.text()
