"""Runs build steps for one member, and caches what they make at the site."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import select
import shlex
import shutil
import subprocess
import sys
import time
from typing import Callable, Iterator, Sequence

from .. import files, processes
from ..caches import env_cache
from ..folder import libraries, repository
from ..runner import limits, runtime
from ..site.member import Member
from ..site.order import OutOfSpace, Unprepared
from ..storage import manifest, trees
from ..storage.layout import lay_out
from . import conda_tool
from .recipe import Code, named_in

_DUMP = (  # its arguments are the source of `limits`, and the file to write
    "import json,os,sys;limits={};exec(open(sys.argv[1]).read(),limits);left=[dict(os.environ),limits['current']()];"
    "os.umask(0o077);json.dump(left,open(sys.argv[2],'w'))"
)
# `module` is a function that only login shells define.
_FIND_MODULE = """if ! command -v module >/dev/null 2>&1; then
  for f in /etc/profile.d/*modules*.sh /etc/profile.d/*lmod*.sh; do if [ -r "$f" ]; then . "$f"; fi; done
fi"""
_DISK_IS_FULL = ("no space left on device", "disk quota exceeded")
_FIND_HOOK = b"import os, sys; h = os.getenv('MONKEY_HOOK'); h and h not in sys.path and sys.path.insert(0, h)\n"


class Builder:
    """Each kind of environment runs its build steps through this, and leaves in `env` the variables for the job.

    A step that fails raises Unprepared with words for the user, and nothing of that build is cached.
    """

    def __init__(
        self, member: Member, copies: libraries.Copies, env: dict[str, str], held: contextlib.ExitStack
    ) -> None:
        self.member = member
        self.order = member.order
        self.store = member.site.store
        self.env = env
        self.held = held
        self.cwd = member.project
        self.copies = copies
        self.code = Code.of(member.site.store, member.order)
        self.prefix: str | None = None  # of the environment that Monkey has activated
        self._locks: list[int] = []

    def which(self, *names: str) -> str | None:
        found = (shutil.which(os.path.expanduser(name), path=self.env.get("PATH")) for name in names)
        return next(filter(None, found), None)

    def best_shell(self) -> str:
        return self.which("bash") or "/bin/sh"

    def put_on_path(self, folder: str) -> None:
        self.env["PATH"] = os.pathsep.join(filter(None, [folder, self.env.get("PATH", os.defpath)]))

    def enter(self, prefix: str) -> None:
        self.prefix = prefix
        self.put_on_path(f"{prefix}/bin")

    def note_once(self, text: str) -> None:
        """On Slurm an attempt is prepared twice: on the login node, and where it runs."""
        if text not in libraries.read_text(self.member.stream("notes")):
            self.member.note(text)

    def keep_hook_in(self, prefix: str) -> None:
        """Have this environment's Python find Monkey's hook even when the command sets its own PYTHONPATH."""
        for folder in glob.glob(f"{glob.escape(prefix)}/lib/python*/site-packages"):
            files.write_atomically(f"{folder}/monkey-hook.pth", _FIND_HOOK, durable=False)

    def lend_hook_to(self, site: str) -> None:
        """Likewise for an environment of the user's own, while the job runs. Only jobs notice it."""
        path = f"{site}/monkey-hook-{self.order.job}-{self.member.rank}.pth"
        with contextlib.suppress(OSError):
            files.write_atomically(path, _FIND_HOOK, durable=False, mode=0o644)
            self.held.callback(files.remove, path)

    def run(self, argv: Sequence[str], what: str) -> None:
        """Run a step with its output in the notes. A failure is told in the step's own last words."""
        step = subprocess.Popen(
            argv,
            env=self.env,
            cwd=self.cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=self._locks,  # a step that outlives its runner still keeps other builders out
        )
        assert step.stdout
        tail = b""
        with step.stdout as output:
            while (ready := select.select([output], [], [], 0.5)[0]) or step.poll() is None:
                if ready:
                    if not (chunk := os.read(output.fileno(), 65536)):
                        break
                    self.member.add_to_notes(chunk)
                    tail = (tail + chunk)[-65536:]
        if step.wait():
            said = self.member.mask.text(tail.decode(errors="replace"))  # these words go into the database
            lines = [line.strip() for line in said.splitlines() if line.strip()]
            words = " ".join(lines[-4:])[-600:] or f"exit status {step.returncode}"
            is_full = any(each in line.lower() for line in lines[-20:] for each in _DISK_IS_FULL)
            raise (OutOfSpace if is_full else Unprepared)(f"{what} failed: {words}")

    def shell(self, lines: Sequence[str], what: str) -> None:
        script = "\n".join(lines)
        preamble = f"{_FIND_MODULE}\n{conda_tool.definitions(script, self.env)}set -e"
        self.run([self.best_shell(), "-c", f"{preamble}\n{script}"], what)

    def source(self, lines: Sequence[str], what: str) -> None:
        """Run shell lines and keep the variables, limits and umask that they leave."""
        dump = f"{self.member.scratch}/sourced.json"
        files.remove(dump)
        self.shell([*lines, shlex.join([sys.executable, "-I", "-S", "-c", _DUMP, limits.__file__, dump])], what)
        left = files.read_json(dump)
        files.remove(dump)
        if not left:
            raise Unprepared(f"{what} left the shell early; remove its `exit` or `exec`")
        self.env = left[0]
        limits.apply(left[1])

    def setup_inputs(self) -> list[object]:
        return [self.order.setup, named_in(self.code, self.order.setup)]

    def run_setup(self) -> None:
        if self.order.setup:
            self.shell(self.order.setup, "`setup`")

    def folder_for(self, kind: str, inputs: list[object], *, of_job: bool = True, any_libc: bool = False) -> str:
        lines: list[object] = [self.setup_inputs(), self.order.before] if of_job else []
        if of_job and self.order.libraries:
            lines.append(self.place_in_build())
        if self.order.engine == "kubernetes":  # there the image is the machine
            lines.append(self.order.image)
        key = manifest.digest_of(json.dumps([kind, inputs, lines, _platform(any_libc)]).encode())[:20]
        return f"{self.member.site.path}/envs/{key}"

    def cached(
        self,
        kind: str,
        inputs: list[object],
        build: Callable[[str], None],
        *,
        of_job: bool = True,
        any_libc: bool = False,
    ) -> str:
        """The folder that `build` filled for these inputs, built now unless this site has it.

        A job's build runs in a copy of the code that is emptied afterwards, so the cache holds dependencies only.
        With `any_libc` it serves hosts of another Linux release too, as an image does.
        """
        usual = self.folder_for(kind, inputs, of_job=of_job, any_libc=any_libc)
        folder = env_cache.provide(self.member, usual, kind, lambda new, lock: self._build(new, lock, build, of_job))
        if of_job:
            self.copies.add_build(os.path.normpath(f"{folder}/{self.place_in_build()}"))
        return folder

    def place_in_build(self) -> str:
        """The project lies deep enough for its libraries to lie around it as they did where it was submitted."""
        paths = [os.path.relpath(path, self.order.origin) for path in self.order.libraries]
        depth = max((path.split("/").count("..") for path in paths), default=0)
        return "/".join(["source", *self.order.origin.split("/")[-depth:]]) if depth else "source"

    def place_in_image(self, folder: str) -> str:
        """Where the project is, once a build's `source` folder has been copied to this one."""
        return folder + self.place_in_build()[len("source") :]

    def _build(self, folder: str, lock: int, build: Callable[[str], None], of_job: bool) -> None:
        started, env, cwd = time.monotonic(), dict(self.env), self.cwd
        project = os.path.normpath(f"{folder}/{self.place_in_build()}")
        self._locks.append(lock)
        try:
            os.makedirs(project)
            self.cwd = project
            with self.laid_out(project) if of_job else contextlib.nullcontext():
                build(folder)
        except BaseException:
            # While the lock is still held: a step that was cut short must not write into the next job's build.
            processes.kill_family(self.member.token)
            raise
        finally:
            self.env, self.cwd = env, cwd
            self._locks.pop()
        self.member.note(f"built in {time.monotonic() - started:.1f}s; later jobs reuse it")

    @contextlib.contextmanager
    def laid_out(self, project: str) -> Iterator[None]:
        """The code at this path, with its libraries around it. Afterwards only what the build wrote is left."""
        sources = {os.path.normpath(f"{project}/{path}"): code for path, code in self.code.snapshots.items()}
        for place, code in sorted(sources.items()):
            lay_out(self.store, code, place)
        repository.lay_out(self.store, self.order, project)
        yield
        for path in repository.paths(self.order):
            files.remove(f"{project}/{path}")
        for place, code in sources.items():
            for path, entry in trees.walk(self.store, code):
                if entry.kind == manifest.FILE:
                    files.remove(f"{place}/{path}")


def exports(variables: dict[str, str]) -> list[str]:
    return [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]


def _platform(any_libc: bool) -> list[str]:
    """Hosts that share a site share its environments only if these match."""
    system, processor, libc = runtime.platform_of()
    return [system, processor, "" if any_libc else libc]
