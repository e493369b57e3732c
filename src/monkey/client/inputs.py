"""A job's inputs: finding them in the project, and freezing them in the store."""

import contextlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from monkey._errors import MonkeyError, UsageError
from monkey._home import Home
from monkey.agent import files, limits
from monkey.agent.listing import Listing, list_folder, list_paths, listed_size, stamps
from monkey.agent.manifest import EMPTY
from monkey.agent.store import Store
from monkey.client import environment, existing
from monkey.client.code import CodeListing, list_code
from monkey.client.flags import provider_names, words
from monkey.client.keys import Keys
from monkey.client.libraries import LibraryListings, search_of
from monkey.client.options import Options, apply, cluster_of
from monkey.client.project import Project, find_project
from monkey.client.slurm_flags import sbatch_of
from monkey.client.snapshots import snapshot, snapshot_data
from monkey.client.voice import Voice
from monkey.spec.job import JobFile
from monkey.spec.libraries import Search
from monkey.spec.submission import Environment, JobOutput, JobSpec, LatestCode
from monkey.spec.units import format_size

LARGE_CODE = 1 << 30
_FULL_PATH = re.compile(r"""(?<![\w./~}-])/[^\s"':;,|&<>()]+""")
_OF_THIS_SHELL = re.compile(r"_|PWD|OLDPWD|SHLVL|MONKEY_(?!HOME$).*")


class Inputs:
    """A project as it is now, listed but not yet stored."""

    def __init__(self, options: Options, home: Home, command: Sequence[str] = (), *, far: bool = False) -> None:
        """`far`: the core is on another machine, where this shell would mean nothing."""
        self.options = options
        self.home = home
        project = find_project(os.fspath(options.job_file) if options.job_file else None)
        self.root = root = project.root
        self.settings = settings = apply(options, project)
        if unset := [name for name in settings.run.secrets if name not in os.environ]:
            raise UsageError(f"The secret {unset[0]} is not set in this shell. Export it and submit again.")
        self.secrets = {name: os.environ[name] for name in settings.run.secrets}
        self.shell = None if far else _this_shell()
        self.copies: dict[str, str] = {}  # path: the file or folder here
        self.spec = JobSpec(
            project=project.name(),
            origin=root,
            code=EMPTY,
            workdir=project.workdir,
            persist=settings.persist,
            no_persist=settings.no_persist,
            resume=settings.resume,
            start_from=str(options.from_job) if options.from_job else None,
            environment=environment.choose(root, settings.run, far=far),
            env=settings.run.env,
            secrets=settings.run.secrets,
            setup=settings.run.setup,
            before=settings.run.before,
            install=settings.install,
            resources=settings.resources,
            unstated=settings.unstated,
            roles=settings.roles,
            engine=settings.engine,
            timeout=settings.timeout,
            retries=settings.retries,
            max_interruptions=settings.max_interruptions,
            checkpoint_every=settings.checkpoint_every,
            grace=settings.grace,
            priority=options.priority,
            budget=settings.budget,
            may_spill=options.yes,
            providers=settings.providers,
            only_providers=provider_names(options.provider),
            instance=options.instance,
            sbatch=options.batch[1] if options.batch else sbatch_of(options),
            batch_script=options.batch[0] if options.batch else None,
            use_env=settings.run.use_env,
            cluster=cluster_of(options, project, settings),
            after=tuple(words(options.after)),
            metrics=settings.metrics,
            job_file=project.job_file,
        )
        self._sort_data()
        sources = tuple(_inside(root, self.copies.values()))
        self.spec = replace(self.spec, data_sources=sources)
        is_fresh = options.fresh or (options.from_job and options.fresh is None)
        with reading():
            self.code = _list_code(
                home, root, settings, self.spec.environment, self.spec.not_code() + list(self.copies)
            )
            search = search_of(root, project.workdir, command, settings.run, self.code.environments, far=far)
            self.libraries = LibraryListings(
                home, root, self.code.listing, self.spec.not_code(), search, self.spec.environment, settings.run
            )
            self.persisted: Listing = {} if is_fresh else list_paths(root, list(settings.persist))
        self.code.notes += Keys(home).take_out(self.persisted) if self.persisted else []

    def _sort_data(self) -> None:
        for data in self.settings.data:
            source = data.source or data.path
            if data.type == "mount" or isinstance(source, dict):
                self.spec.mounts[data.path] = source
            elif source.startswith("job:"):
                job, _, path = source.removeprefix("job:").partition("/")
                self.spec.outputs[data.path] = JobOutput(job, os.path.normpath(path).strip("/") or ".")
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
        notes = [*self.code.notes, *environment.notes(self.settings.run)]
        filled = {path for path, _ in stamps(self.persisted)}
        for path in self.settings.persist:
            if any(f"{each}/".startswith(f"{path}/") for each in filled):
                notes.append(f"`{path}` is not empty, and the job starts with what is in it. --fresh starts it empty.")
        if _below(self.code.listing, self.spec.workdir) is None and self.spec.workdir not in self.settings.persist:
            notes.append(
                f"The current folder, {self.spec.workdir}, is left out of the code, so the job starts in an empty one."
            )
        if live := next(filter(self._is_code, _FULL_PATH.findall(" ".join([*command, *self.spec.env.values()]))), None):
            notes.append(
                f"{live} is the file in your folder, which may change. A relative path means the job's own copy."
            )
        return notes

    def seeded_model(self) -> str | None:
        """A saved model among the files that the `persist` folders start with."""
        from monkey.agent.checkpoints.models import newest

        times = {path: stamp[2] for path, stamp in stamps(self.persisted)}
        return newest(times) or (newest(times, pattern) if (pattern := self.spec.resume.pattern) else None)

    def _is_code(self, path: str) -> bool:
        inside = _inside(self.root, [os.path.realpath(path)])
        return bool(inside) and _below(self.code.listing, inside[0]) is not None

    def summary(self) -> dict[str, Any]:
        def measure(listing: Listing) -> dict[str, int]:
            return {"files": sum(1 for _ in stamps(listing)), "size": listed_size(listing)}

        with reading():
            data = {
                path: list_folder(at) if os.path.isdir(at) else list_paths("/", [at[1:]])
                for path, at in self.copies.items()
            }
        return {
            "folder": self.root,
            "code": measure(self.code.listing),
            "libraries": {path: measure(each) for path, each in (self.libraries.local | self.libraries.sent).items()},
            "data": {path: measure(listing) for path, listing in data.items()},
            "secrets": list(self.secrets),
        }

    def freeze(self, voice: Voice) -> JobSpec:
        """Store the files. The caller keeps `gc` out until the core has accepted them."""
        if not self.options.yes:
            for folder, listing in {**self.libraries.sent, self.root: self.code.listing}.items():
                _confirm_size(folder, listing, voice)
        home, data = self.home, {}
        with reading(home), Store(home.store).writer() as writer:
            with voice.progress("code") as progress:
                code = snapshot(home, writer, self.root, self.code.listing, "code", progress).ref
            libraries = self.libraries.freeze(writer)
            for path, source in self.copies.items():
                with voice.progress(path) as progress:
                    data[path] = snapshot_data(home, writer, source, os.path.basename(path), progress, voice.note)
            with voice.progress("persisted files") as progress:
                seed = (
                    snapshot(home, writer, self.root, self.persisted, "persist", progress) if self.persisted else None
                )
        return replace(
            self.spec,
            code=code,
            libraries=libraries,
            data=data,
            seed=seed and seed.ref,
            commit=self.code.commit,
            dirty=self.code.dirty,
            local_environments=tuple(sorted(self.code.environments)),
        )


def _this_shell() -> dict[str, str]:
    shell = {name: value for name, value in os.environ.items() if not _OF_THIS_SHELL.fullmatch(name)}
    return {**shell, "MONKEY_LIMITS": json.dumps(limits.current())}


def code_as_it_is_now(home: Home, job: dict[str, Any], voice: Voice, *, far: bool) -> LatestCode:
    """Of the project that a job or sweep came from. The caller keeps `gc` out."""
    root, job_file = job["folder"], job["job_file"]
    if not job["mine"]:
        raise UsageError(f"{job['id']} belongs to {job['owner']}, and only its owner can give it new code.")
    if not os.path.isdir(root):
        absent = "not on this machine" if far else "gone"
        raise UsageError(f"{job['id']} came from {root}, which is {absent}, so it has no latest code.")
    settings = Project(root, job_file, ".").settings()
    chosen = environment.choose(root, settings.run, far=far)
    with reading(home), Store(home.store).writer() as writer, voice.progress("code") as progress:
        found = _list_code(home, root, settings, chosen, job["not_code"])
        _confirm_size(root, found.listing, voice)
        code = snapshot(home, writer, root, found.listing, "code", progress).ref
        search = Search(**job["libraries"]["search"])
        libraries = LibraryListings(home, root, found.listing, job["not_code"], search, chosen, settings.run).freeze(
            writer
        )
    return LatestCode(code, found.commit, found.dirty, chosen, tuple(sorted(found.environments)), libraries)


def _list_code(home: Home, root: str, settings: JobFile, chosen: Environment, not_code: list[str]) -> CodeListing:
    found = list_code(root, settings.code, {*not_code, *_inside(root, [home.path])}, filter(None, [chosen.file]))
    found.notes += Keys(home).take_out(found.listing)
    return found


def _inside(root: str, paths: Iterable[str]) -> list[str]:
    return [os.path.relpath(path, root) for path in paths if path.startswith(f"{root}/")]


def _confirm_size(root: str, listing: Listing, voice: Voice) -> None:
    if (size := listed_size(listing)) <= LARGE_CODE:
        return
    sizes = sorted(((listed_size({name: listing[name]}), name) for name in listing), reverse=True)[:3]
    largest = ", ".join(f"{name} {format_size(each)}" for each, name in sizes)
    story = f"The code in {root} is {format_size(size)} ({largest})."
    if not voice.agree(f"{story} Take it all?"):
        raise UsageError(
            f"{story} Name what is not code under `data` or `ignore` in job.yml, or add --yes, "
            "which also lets the job spill to a paid provider that it allows."
        )


def _below(listing: Listing, path: str) -> object:
    found: Any = listing
    for name in path.split("/") if path != "." else ():
        found = found.get(name) if isinstance(found, dict) else None
    return found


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
