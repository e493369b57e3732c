"""`run --tty`, `attach` and entering a job, as a user at a terminal sees them."""

import os
import signal
import stat
from pathlib import Path

import psutil
import pytest

from tests.harness import until
from tests.terminals import DETACH, Session, newest

TRAINER = """
    import getpass, os, signal, sys, time
    print("\\x1b[32mloss=0.5\\x1b[0m", os.environ["TERM"], os.environ["TOKEN"])
    password = getpass.getpass()
    rate = len(password)
    breakpoint()
    open("result", "w").write(str(rate))
    signal.signal(signal.SIGINT, lambda *_: sys.exit(3))
    print("training")
    while True:
        time.sleep(0.1)
"""
FULL_SCREEN = """
    import curses
    def main(screen):
        curses.curs_set(0)
        curses.mousemask(curses.ALL_MOUSE_EVENTS)
        curses.init_pair(1, curses.COLOR_RED, curses.COLOR_BLACK)
        screen.addstr(5, 10, "drawn once", curses.color_pair(1))
        while (key := screen.getkey()) != "q":
            screen.addstr(7, 0, f"{key} in {screen.getmaxyx()}")
    print("before")
    curses.wrapper(main)
"""


def test_a_debugger_in_a_job_that_still_has_its_log_metrics_and_outputs(warm):
    warm.write("train.py", TRAINER)
    warm.write("job.yml", "retries: 2")
    env = {"TERM": "xterm-unheard-of", "TOKEN": "(Pdb) 0123456789"}
    with Session(warm, "run", "-t", "--secret", "TOKEN", "python", "train.py", env=env) as user:
        user.expect("Password:")
        assert "loss=0.5 xterm-256color ***" in user.text() and b"\x1b[32m" in user.shown
        user.type("hunter2\r")
        user.expect("(Pdb)")
        user.type("rate *= 7\x7f6\r")
        user.expect("(Pdb)", times=2)
        user.type("c\r")
        user.expect("training")
        user.type("\x03")
        assert user.wait() == 3
    log = warm.log(job := newest(warm))
    assert log.startswith("loss=0.5 xterm-256color ***\nPassword: \n") and "\n(Pdb) rate *= 6\n(Pdb) c\n" in log
    assert not {"\x1b", "\r"} & set(log) and "hunter2" not in log and b"hunter2" not in user.shown
    assert warm.info(job)["metrics"] == {"loss": 0.5}
    assert (warm.output(job) / "result").read_text() == "42"


def test_attach_comes_back_to_a_full_screen_however_the_viewer_ended(warm):
    warm.write("top.py", FULL_SCREEN)
    with Session(warm, "run", "--tty", "python", "top.py") as first:
        first.expect("drawn once")
        screen, job = first.lines(), newest(warm)
        first.type(DETACH)
        assert first.wait() == 0 and f"monkey attach {job[-3:]}" in first.text() and "drawn" not in first.text()
    with Session(warm, "attach", job) as second, Session(warm, "attach", job) as third:
        for viewer in (second, third):
            viewer.until(lambda viewer=viewer: viewer.lines() == screen, "the same screen")
            assert viewer.display.buffer[5][10].fg == "red" and viewer.display.cursor.hidden
        second.process.terminate()
        assert second.wait() == 128 + signal.SIGTERM
        third.resize(30, 100)
        third.expect("KEY_RESIZE in (30, 100)")
        third.type("q")
        assert third.wait() == 0 and "before" in third.text()
    assert warm.log(job) == "before\n"


def test_a_viewer_that_reads_nothing_or_is_closed_does_not_hold_the_job_up(warm):
    gate = warm.gate()
    with Session(warm, "run", "-t", f"echo ready; read; seq 400000; echo last; {gate.wait}") as user:
        user.expect("ready")
        user.type("\r")
        warm.until_logged(job := newest(warm), "400000\nlast\n")
        user.hang_up()
        assert user.process.wait() == 128 + signal.SIGHUP
    gate.open()
    warm.until_state(job, "succeeded")
    assert warm.log(job).split()[1:-1] == [str(each) for each in range(1, 400_001)]


def test_output_that_ctrl_s_stopped_goes_on_once_the_viewer_has_left(warm):
    with Session(warm, "run", "-t", "echo ready; read; echo on") as user:
        user.expect("ready")
        user.type(f"\x13\r{DETACH}")
        assert user.wait() == 0
    warm.until_state(newest(warm), "succeeded")


def test_ctrl_z_gives_the_prompt_back_and_the_job_goes_on(warm):
    with Session(warm, argv=["bash", "--norc"], env={"PS1": "mine>"}) as user:
        user.type("monkey run -t 'echo $((6 * 7)); read line; echo got $line'\r")
        user.expect("\n42")
        user.type("\x1a")
        user.expect("Stopped")
        user.type("fg\r")
        user.expect("\n42", times=2)
        user.type("it\r")
        user.expect("got it")


def test_a_preempted_attempt_saves_behind_its_wrapper_and_the_viewer_follows_to_the_next(warm):
    saver = """
        import os, signal, time
        def save(*_):
            while os.getppid() == wrapper:
                time.sleep(0.01)
            print("saving")
            open("state", "w").write("saved")
            raise SystemExit
        wrapper = os.getppid()
        signal.signal(signal.SIGTERM, save)
        input("attempt " + os.environ["MONKEY_ATTEMPT"] + "?")
    """
    warm.write("save.py", saver)
    with Session(warm, "run", "-t", "python save.py; exit 5") as user:
        user.expect("attempt 1?")
        warm.act(job := newest(warm), "preempt")
        user.expect("attempt 2?")
        assert "saving" in user.text() and f"attempt 1 of {job} is over" in user.text()
        user.type("\r")
        assert user.wait() == 5


def test_a_shell_keeps_its_job_control_through_a_checkpoint_and_ends_at_a_cancel(warm):
    warm.write("save.py", "import monkey; open('model.pt', 'w').write('1'); monkey.checkpoint(); input('saved?')")
    warm.write("job.yml", "grace: 1h")
    with Session(warm, "run", "-t", "bash", "--norc") as user:
        user.type("sh -c 'echo $((6 * 7)); exec sleep 600'\r")
        user.expect("42")
        user.type("\x1a")
        user.expect("Stopped")
        user.type("python save.py; jobs\r")
        user.expect("saved?")
        user.type("\r")
        user.expect("Stopped", times=2)
        assert "Stopped                 python" not in user.text()
        warm.act(newest(warm), "cancel")
        assert user.wait() and "cancelled" in user.text()


def test_what_cannot_have_a_terminal_says_so(warm):
    assert "--tty needs a terminal, and stdin is none" in warm("run", "-t", "true", status=2).stderr
    ended = warm.run("python", "-c", "breakpoint(); print()", state="failed")
    assert "use `monkey run --tty`" in warm.info(ended)["reason"]
    assert "Its terminal is gone" in warm("attach", ended, status=1).stderr
    plain = warm.submit("--cpus", "4", warm.gate().wait)
    assert "not run with --tty" in warm("attach", plain, status=1).stderr
    with Session(warm, "run", "-t", "--cpus", "4", "true", size=(24, 300)) as user:
        user.expect("Ctrl-C cancels it")
        job = newest(warm)
        assert "is queued" in user.text() and "is queued" in warm("ssh", job, "true", status=1).stderr
        user.type("\x03")
        assert user.wait() == 130
    warm.until_state(job, "cancelled")


def test_a_command_that_cannot_start_leaves_the_terminal_as_it_was(warm):
    with Session(warm, "run", "-t", "no-such-program", "x", size=(24, 300)) as user:
        assert user.wait() == 127 and "no-such-program: command not found" in user.text()


@pytest.fixture
def running(warm):
    gate = warm.gate()
    job = warm.submit("--env", "FLAVOUR=mint", f"echo $PPID; {gate.wait}")
    warm.until_logged(job, "\n")
    return job, gate


def test_an_entered_command_has_the_jobs_variables_and_its_own_streams(warm, running):
    job, gate = running
    data = os.urandom(1 << 20)
    done = warm("ssh", job, "cat; echo $FLAVOUR >&2; exit 7", input=data, text=False, status=7)
    assert (done.stdout, done.stderr) == (data, b"mint\n")
    assert "nothing: command not found" in warm("ssh", job, "nothing", "here", status=127).stderr
    client = warm.start("ssh", job, "echo $$; exec sleep 600")
    entered = psutil.Process(int(client.stdout.readline()))
    client.kill()
    until(lambda: not entered.is_running(), "the end of a command whose client has gone")
    warm("ssh", job, "touch", gate.path)
    assert (warm.until_state(job, "succeeded")["reason"], warm.log(job).count("\n")) == (None, 1)


def test_a_command_that_ends_at_once_does_not_wait_for_what_has_entered(warm):
    gate = warm.gate()
    job = warm.submit(f"echo began; {gate.wait}")
    warm.until_logged(job, "began")
    warm("ssh", job, f"touch {gate.path}; sleep 999", status=255)
    assert not warm.until_state(job, "succeeded")["reason"]


def test_an_entered_shell_keeps_the_jobs_variables_and_ends_with_the_job(warm, running, tmp_path):
    job, gate = running
    runner = psutil.Process(int(warm.log(job)))
    (folder,) = {Path(each.laddr).parent for each in runner.net_connections("unix") if each.laddr}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700 and not runner.net_connections("inet")
    with Session(warm, "ssh", job, size=(24, 200)) as user:
        user.expect(f"({job[-3:]})")
        user.type("echo $FLAVOUR $(stty size)\r")
        user.expect("mint 24 200")
        gate.open()
        assert user.wait() == 255 and "has ended" in user.text()
    assert warm.until_state(job, "succeeded")["reason"] is None and not folder.exists()
