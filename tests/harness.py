"""Drives the real `monkey` command in a home and a project of its own."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import termios
import textwrap
import time
from pathlib import Path

import psutil

BIN = Path(sys.executable).parent
FINAL = ("succeeded", "failed", "cancelled")


def until(condition, what="a condition", timeout=90, explain=None):
    """The first true value of `condition`."""
    deadline, pause = time.monotonic() + timeout, 0.01
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}\n{explain() if explain else ''}"
        time.sleep(pause := min(0.2, pause * 1.5))
    return value


class Gate:
    """Holds a job still: `wait` is a shell line that blocks until the test opens it."""

    def __init__(self, path):
        self.path = path
        self.wait = f"until [ -e {shlex.quote(str(path))} ]; do sleep 0.05; done"

    def open(self):
        self.path.touch()


class Monkey:
    """`monkey("run", ...)` runs the command. With a `lab`, it and its core live in that lab's box."""

    def __init__(self, folder, lab=None):
        self.home = Path(folder, "home")
        self.project = Path(folder, "project")
        self.project.mkdir(parents=True, exist_ok=True)
        self.home.mkdir(exist_ok=True)
        self.lab = lab
        self.prefix = list(lab.prefix) if lab else []
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("MONKEY_")}
        self.env = {**inherited, **(lab.env if lab else {}), "MONKEY_HOME": str(self.home)}
        self.env["PATH"] = f"{BIN}:{self.env['PATH']}"
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def __call__(self, *words, status=0, cwd=".", env=None, text=True, **how):
        """`status=None` takes any exit status."""
        done = subprocess.run(self.argv(*words), capture_output=True, text=text, **self._context(cwd, env, how))
        assert status in (None, done.returncode), f"monkey {words} gave {done.returncode}:\n{done.stderr}{self.story()}"
        assert ("Traceback" if text else b"Traceback") not in done.stderr, done.stderr
        return done

    def argv(self, *words):
        return [*self.prefix, str(BIN / "monkey"), *(w if isinstance(w, bytes) else str(w) for w in words)]

    def _context(self, cwd, env, how):
        stdin = {} if "input" in how else {"stdin": subprocess.DEVNULL}
        return {"cwd": self.project / cwd, "env": {**self.env, **(env or {})}, **stdin, **how}

    def start(self, *words, cwd=".", env=None, argv=None, **how):
        """In the background, with pipes of bytes. `argv` is another program to start, in place of `monkey`."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **how}
        argv = [*self.prefix, *argv] if argv else self.argv(*words)
        self._started.append(subprocess.Popen(argv, **self._context(cwd, env, pipes)))
        return self._started[-1]

    def python(self, code, cwd=".", env=None):
        """What a script that uses the Python API prints."""
        argv = [*self.prefix, BIN / "python", "-c", textwrap.dedent(code)]
        done = subprocess.run(argv, capture_output=True, text=True, **self._context(cwd, env, {}))
        assert done.returncode == 0, done.stderr + self.story()
        return done.stdout

    def write(self, path, content="", mode=None):
        file = self.project / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        if mode:
            file.chmod(mode)
        return file

    def gate(self, name="gate"):
        return Gate(self.project.parent / name)

    def git(self, *words, cwd="."):
        return git(self.project / cwd, *words)

    def in_terminal(self, *words, typed=b"", meanwhile=lambda shown: None):
        """The exit status, and all that a terminal was shown. `meanwhile` sees that as it grows."""
        ours, theirs = os.openpty()
        termios.tcsetwinsize(theirs, (24, 100))
        process = self.start(*words, env={"TERM": "xterm"}, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        os.write(ours, typed)
        shown = b""
        with open(ours, "rb", buffering=0) as screen, contextlib.suppress(OSError):  # Linux ends a pty with EIO
            while piece := screen.read(65536):
                meanwhile(shown := shown + piece)
        return process.wait(), shown.decode(errors="replace")

    def set_providers(self, *providers):
        draft = self.home / "providers.draft"
        draft.write_text(json.dumps({"providers": providers}, default=str))
        draft.replace(self.home / "providers.yml")

    def json(self, *words, **how):
        return json.loads(self(*words, "--json", **how).stdout)

    def submit(self, *words, **how):
        return self("run", *words, **how).stdout.strip()

    def sweep(self, *words):
        """Submit one, and return its JSON."""
        return json.loads(self("sweep", "--json", *words).stdout)

    def _client(self):
        """Polling through the command would spend most of a test's time on starting Python."""
        from monkey.client.connection.client import Client
        from monkey.common.home import Home

        return Client(Home(str(self.home)), autostart=False, environ=self.env)

    def _ask(self, question):
        from monkey.client.connection.client import NotRunning

        while True:
            try:
                return question(self._client())
            except NotRunning:
                self("core", "start")

    def info(self, job):
        return self._ask(lambda client: client.get("job", job=job))

    def jobs(self):
        return self._ask(lambda client: client.get("jobs"))

    def act(self, job, verb, **how):
        """As `monkey VERB JOB`, for a test that cannot wait for the command to start."""
        self._ask(lambda client: client.post(f"actions/{verb}", jobs=[job], **how))

    def cancel_unfinished(self, *options):
        if unfinished := [job["id"] for job in self.jobs() if job["state"] not in FINAL]:
            self("cancel", *options, *unfinished)

    def log(self, job, rank=None):
        from monkey.client.results.logs import LogReader

        pieces = self._ask(lambda client: list(LogReader(client, job, rank=rank).read()))
        return b"".join(piece for stream, piece in pieces if stream == "log").decode(errors="replace")

    def until(self, job, condition, what="a condition", **how):
        """The job, once `condition` holds of it."""
        return until(lambda: condition(info := self.info(job)) and info, f"{what} of {job}", explain=self.story, **how)

    def until_state(self, job, *states, **how):
        info = self.until(job, lambda info: info["state"] in (*states, *FINAL), f"state {states}", **how)
        assert info["state"] in states, f"{info['state']}: {info['reason']}\n{self('logs', job).stderr}{self.log(job)}"
        return info

    def until_logged(self, job, text, **how):
        until(lambda: text in self.log(job), f"{text!r} in the log of {job}", explain=self.story, **how)

    def run(self, *words, state="succeeded", **how):
        """Submit, wait, and return the job's id."""
        return self.until_state(self.submit(*words, **how), state)["id"]

    def output(self, job, *words):
        return Path(self("output", job, *words).stdout.strip())

    def core_pid(self):
        """None if no core is running."""
        from monkey.client.connection.client import NotRunning

        try:
            pid = self._client().get("core")["pid"]
        except NotRunning:
            return None
        return self.lab.outer_pid(pid) if self.lab else pid

    def kill_core(self):
        if pid := self.core_pid():
            kill(pid)

    def agent_pid(self):
        """Of the first machine. None while it is not connected."""
        return self._ask(lambda client: client.post("providers"))[0]["instances"][0]["agent_pid"]

    def until_reason(self, job, text, **how):
        return self.until(job, lambda info: text in (info["reason"] or ""), f"the reason {text!r}", **how)

    def story(self):
        log = self.home / "monkey.log"
        return "\nmonkey.log:\n" + log.read_text()[-3000:] if log.exists() else ""

    def processes(self):
        """All that descend from this home's commands: each has its MONKEY_HOME."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("MONKEY_HOME") == self.env["MONKEY_HOME"] and process.status() != "zombie":
                    found.append(process)
        return found

    def cut_power(self):
        """All are stopped before any is killed, so that none sees another end."""
        stopped = set()
        while running := set(self.processes()) - stopped:
            for process in running:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.suspend()
            stopped |= running
        self.close()

    def close(self):
        while left := self.processes():
            for process in left:
                with contextlib.suppress(psutil.Error):
                    process.kill()
        for process in self._started:
            process.kill()
            with process:  # closes its pipes and reaps it
                pass


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def describe(processes, *fields):
    """Those fields of each process that is still there. One that was listed may end before it is asked about."""
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            found.append(psutil.Process(process.pid).as_dict(fields, ad_value=()))
    return found


def kill(pid, number=signal.SIGKILL):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)
    until(lambda: not is_alive(pid), f"process {pid} to end")


def git(folder, *words):
    settings = ["user.name=Test", "user.email=test@example.com", "protocol.file.allow=always", "commit.gpgsign=false"]
    argv = ["git", *(word for setting in settings for word in ("-c", setting)), *map(str, words)]
    return subprocess.run(argv, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def files_in(folder):
    """Each file's path from `folder`, and its text."""
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes().decode(errors="replace") for path in found}


def read_until(pipe, ending):
    seen = b""
    while not seen.endswith(ending):
        piece = os.read(pipe.fileno(), 65536)
        assert piece, f"it ended after {seen!r}, without {ending!r}"
        seen += piece
    return seen
