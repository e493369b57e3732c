"""A job's inputs: finding them in the project, and freezing them in the store."""

from __future__ import annotations

import contextlib
import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from monkey.agent import files
from monkey.agent.runner import limits
from monkey.agent.storage.listing import Listing, list_folder, list_paths, listed_size, stamps
from monkey.agent.storage.store import Store
from monkey.client.connection.client import Client
from monkey.client.project.code import find
from monkey.client.project.libraries.listings import search_of
from monkey.client.project.mentions import mentioned
from monkey.client.project.project_code import ProjectCode, inside
from monkey.client.project.root import Project, find_project
from monkey.client.project.snapshots import snapshot, snapshot_data
from monkey.client.reporter import Reporter, some
from monkey.client.submit import environment, existing
from monkey.client.submit.options import apply, included_paths, spec_of
from monkey.common.errors import MonkeyError, UsageError
from monkey.common.home import Home
from monkey.spec.job.libraries import Search
from monkey.spec.job.options import RunOptions
from monkey.spec.job.slurm import Batch
from monkey.spec.job.submission import JobOutput, JobSpec, LatestCode

if TYPE_CHECKING:
    from monkey.spec.views.dry_runs import Amount, InputsView
    from monkey.spec.views.sweeps import FullJobOrSweep


_FULL_PATH = re.compile(r"""(?<![\w./~}-])(?<!\bcd )/[^\s"':;,|&<>()]+""")
_OF_THIS_SHELL = re.compile(r"_|PWD|OLDPWD|SHLVL|MONKEY_(?!HOME$).*")


class Inputs:
    """A project as it is now, listed but not yet stored."""

    def __init__(
        self,
        options: RunOptions,
        home: Home,
        command: Sequence[str] = (),
        *,
        far: bool = False,
        batch: Batch | None = None,
    ) -> None:
        """`far`: the core is on another machine, where this shell would mean nothing."""
        self.options = options
        self.home = home
        project = find_project(options.get("job_file"))
        self.root = root = project.root
        self.settings = settings = apply(options, project, batch)
        if unset := [name for name in settings.run.secrets if name not in os.environ]:
            raise UsageError(f"The secret {unset[0]} is not set in this shell. Export it and submit again.")
        self.secrets = {name: os.environ[name] for name in settings.run.secrets}
        self.shell = None if far else _this_shell()
        self.copies: dict[str, str] = {}  # path: the file or folder here
        chosen = environment.choose(
            root, settings.run, far=far, command=() if settings.roles else command, workdir=project.workdir
        )
        self.spec = spec_of(options, project, settings, chosen, batch)
        self._sort_data()
        is_fresh = options.get("from_job") if options.get("fresh") is None else options["fresh"]
        with reading():
            not_code = [*self.spec.not_code(), *inside(root, self.copies.values()), *self.copies]
            included = included_paths(options, project)
            self.project_code = ProjectCode(home, project, settings, self.spec.environment, not_code, included, far=far)
            self.code, self.contents = self.project_code.found, self.project_code.contents
            self.project_code.list_libraries(
                search_of(root, project.workdir, command, settings.run, self.code.environments, far=far)
            )
            self.persisted: Listing = {} if is_fresh else list_paths(root, list(settings.persist))

    def sort_ignored(self, commands: Iterable[Sequence[str]], reporter: Reporter) -> None:
        """Decide what the job gets of what git ignores, and take the keys out of all of it."""
        spec = self.spec
        others = [*(role.command for role in spec.roles), *([text] for text in (*spec.before, *spec.setup))]
        others += [[f"{name}={value}"] for name, value in spec.env.items()]
        with reading():
            self.project_code.sort(mentioned(self.root, spec.workdir, [*commands, *others]), reporter)
            self.contents.take_keys_out(self.persisted)
        self.copies |= {path: os.path.join(self.root, path) for path in self.contents.datasets}
        self.spec = replace(spec, data_sources=tuple(inside(self.root, self.copies.values())))

    def _sort_data(self) -> None:
        for data in self.settings.data:
            source = data.source or data.path
            if data.type == "mount" or isinstance(source, dict):
                self.spec.mounts[data.path] = source
            elif named := re.fullmatch(r"(job|best):([^/]*)(.*)", source, re.DOTALL):
                path = os.path.normpath(named[3].lstrip("/"))
                self.spec.outputs[data.path] = JobOutput(named[2], path, is_best=named[1] == "best")
            elif re.match(r"\w+://", source):
                if re.match(r"\w+://[^/]*@", source):
                    raise UsageError(
                        f"The URL of `{data.path}` holds a login, which would be stored. Use a signed URL."
                    )
                self.spec.downloads[data.path] = source
            else:
                self.copies[data.path] = full = os.path.normpath(os.path.join(self.root, os.path.expanduser(source)))
                if not (os.path.isdir(full) or os.path.isfile(full)):
                    raise UsageError(existing.not_here(data.path, full, has_source=bool(data.source)))

    def notes(self, command: list[str]) -> list[str]:
        notes = [*self.code.notes, *self.contents.notes, *environment.notes(self.settings.run)]
        if self.code.is_home and self.contents.answers.untold(["home"]):
            notes.append(f"{self.root} is no project, so its jobs get only the files that their commands name.")
        filled = {path for path, _ in stamps(self.persisted)}
        for path in self.settings.persist:
            if any(f"{each}/".startswith(f"{path}/") for each in filled):
                notes.append(f"`{path}` is not empty, and the job starts with what is in it. --fresh starts it empty.")
        if find(self.code.listing, self.spec.workdir) is None and self.spec.workdir not in self.settings.persist:
            notes.append(
                f"The current folder, {self.spec.workdir}, is left out of the code, so the job starts in an empty one."
            )
        if live := next(filter(self._is_live, _FULL_PATH.findall(" ".join([*command, *self.spec.env.values()]))), None):
            notes.append(
                f"{live} holds more than the job gets, so it means your own folder, as a mount would: "
                "it may change, and what is written there is no output. A relative path means the job's own copy."
            )
        return notes

    def seeded_model(self) -> str | None:
        """A saved model among the files that the `persist` folders start with."""
        from monkey.agent.checkpoints.models import newest

        times = {path: stamp[2] for path, stamp in stamps(self.persisted)}
        return newest(times) or (newest(times, pattern) if (pattern := self.spec.resume.pattern) else None)

    def _is_live(self, path: str) -> bool:
        """Whether it is a full path to code, and yet no frozen one. One to ignored data is meant so."""
        if (real := os.path.realpath(path)) == self.root:
            return not self.code.is_home
        lacking = [each for each, kind in self.contents.left_out.items() if kind in ("data", "output", "key")]
        return any(
            find(self.code.listing, folder) and each.startswith(f"{folder}/")
            for folder in inside(self.root, [real])
            for each in lacking
        )

    def summary(self) -> InputsView:
        def measure(listing: Listing) -> Amount:
            return {"files": sum(1 for _ in stamps(listing)), "size": listed_size(listing)}

        with reading():
            data = {
                path: list_folder(at) if os.path.isdir(at) else list_paths("/", [at[1:]])
                for path, at in self.copies.items()
            }
        libraries = self.project_code.libraries
        return {
            "folder": self.root,
            "code": measure(self.code.listing),
            "libraries": {path: measure(each) for path, each in (libraries.local | libraries.sent).items()},
            "data": {path: measure(listing) for path, listing in data.items()},
            "secrets": list(self.secrets),
            "private_files": list(self.contents.private.topics),
            "left_out": self.contents.left_out,
        }

    def freeze(self, reporter: Reporter) -> JobSpec:
        """Store the files. The caller keeps `gc` out until the core has accepted them."""
        if not self.options.get("yes"):
            self.project_code.confirm_size(reporter)
        home, data, seed, keys = self.home, {}, None, self.contents.keys
        named = {os.path.realpath(f"{self.root}/{path}") for path in self.contents.named}
        with reading(home), Store(home.store).writer() as writer:
            code = self.project_code.freeze(writer, reporter)
            for path, source in self.copies.items():
                with reporter.progress(path) as progress:
                    data[path] = snapshot_data(
                        home, writer, source, os.path.basename(path), progress, keys.append, named
                    )
            if self.persisted:
                with reporter.progress("persisted files") as progress:
                    seed = snapshot(home, writer, self.root, self.persisted, "persist", progress).ref
        if new := self.contents.answers.untold(keys):
            reporter.note(
                f"Left out, as keys: {some(new)}. Pass what a job needs with --secret, or name the file under `code`."
            )
        return replace(self.spec, **vars(code), data=data, seed=seed)


def _this_shell() -> dict[str, str]:
    env = dict(os.environ)
    if "MONKEY_THREADS" in env:
        from monkey.agent.runner.threads import without_ours

        env = without_ours(env)
    shell = {name: value for name, value in env.items() if not _OF_THIS_SHELL.fullmatch(name)}
    return {**shell, "MONKEY_LIMITS": json.dumps(limits.current())}


def code_as_it_is_now(
    client: Client, job: FullJobOrSweep, command: Sequence[str], reporter: Reporter
) -> tuple[LatestCode, dict[str, str]]:
    """Of the project that a job or sweep came from, with its private files. The caller keeps `gc` out."""
    home, far, root = client.home, bool(client.far), job["folder"]
    if not job["mine"]:
        raise UsageError(f"{job['id']} belongs to {job['owner']}, and only its owner can give it new code.")
    if not os.path.isdir(root):
        absent = "not on this machine" if far else "gone"
        raise UsageError(f"{job['id']} came from {root}, which is {absent}, so it has no latest code.")
    project = Project(root, job["job_file"], ".")
    settings = project.settings()
    own, workdir = () if settings.roles else command or [job["command"]], "." if "trials" in job else job["workdir"]
    chosen = environment.choose(root, settings.run, far=far, command=own, workdir=workdir)
    included, taken = (
        [path for path in paths if os.path.exists(f"{root}/{path}")] for paths in (job["included"], job["taken"])
    )
    with reading(home), Store(home.store).writer() as writer:
        code = ProjectCode(home, project, settings, chosen, job["not_code"], included, far=far)
        code.list_libraries(Search(**job["libraries"]["search"]))
        code.sort(dict.fromkeys(taken, False) | mentioned(root, workdir, [command]), reporter, large_as_data=False)
        code.confirm_size(reporter)
        latest = code.freeze(writer, reporter)
    latest = replace(latest, libraries=replace(latest.libraries, taken_at=time.time()))
    return latest, code.contents.private.encoded(far=far)


@contextlib.contextmanager
def reading(home: Home | None = None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if home and files.is_out_of_space(error):
            raise MonkeyError(
                f"The disk that holds {home.path} is full, so nothing was submitted. Free some space; `monkey gc` may."
            ) from None
        if isinstance(error, PermissionError):
            raise UsageError(
                f"Cannot read {error.filename}. Fix its permissions or, if it is code, `ignore` it in job.yml."
            ) from None
        raise MonkeyError(f"Nothing was submitted: {error}.") from None
