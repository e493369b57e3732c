"""A project's code as it is now, with all that goes along with it: libraries, ignored files, and `.git`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from monkey.agent.storage.listing import Listing, insert, listed_size, stamps
from monkey.agent.storage.store import Writer
from monkey.client.project import git
from monkey.client.project.code import find, list_code, list_home
from monkey.client.project.contents import Contents
from monkey.client.project.keys import Keys
from monkey.client.project.libraries.listings import LibraryListings
from monkey.client.project.root import Project
from monkey.client.project.snapshots import snapshot, snapshot_repository
from monkey.client.reporter import Reporter
from monkey.common.errors import UsageError
from monkey.common.home import Home
from monkey.common.units import format_size
from monkey.spec.job.config import Code, JobFile
from monkey.spec.job.libraries import Search
from monkey.spec.job.submission import Environment, LatestCode

LARGE_CODE = 1 << 30


class ProjectCode:
    """What a submit, or a retry with the latest code, takes of a project.

    Its steps come in this order: `list_libraries`, `sort`, `confirm_size`, `freeze`. Only the last stores anything, so
    a dry run stops before it, and an error leaves nothing behind.
    """

    def __init__(
        self,
        home: Home,
        project: Project,
        settings: JobFile,
        environment: Environment,
        not_code: list[str],
        included: Sequence[str],
        *,
        far: bool,
    ) -> None:
        """`included` is what --include names."""
        self._home = home
        self._root = root = project.root
        self._run = settings.run
        self._environment = environment
        self._not_code = not_code
        self._far = far
        self._included = tuple(included)
        parts = [*(() if project.is_home() else settings.code), *map(Code, included)]
        if project.is_home():
            self.found = list_home(root, parts, not_code)
        else:
            leave_out = {*not_code, *inside(root, [home.path])}
            self.found = list_code(root, parts, leave_out, [environment.file] if environment.file else [])
        self.contents = Contents(home, root, self.found, [part.path for part in parts])

    def list_libraries(self, search: Search) -> None:
        self.libraries = LibraryListings(
            self._home, self._root, self.found.listing, self._not_code, search, self._environment, self._run, self._far
        )

    def sort(self, mentions: Mapping[str, bool], reporter: Reporter, *, large_as_data: bool = True) -> None:
        """What the command reads above the project is frozen as a library is. Locally, one that is large is linked."""
        self.contents.sort(mentions, reporter, large_as_data=large_as_data)
        for path, found in self.contents.beside.items():
            folder, name = os.path.split(full := os.path.normpath(f"{self._root}/{path}"))
            place = full if os.path.isdir(full) else folder
            if found is None:
                self.libraries.local.setdefault(place, {})
            else:
                listing: Listing = found if isinstance(found, dict) else {name: found}
                for key in Keys(self._home, place, of=full).take_out(listing):
                    self.libraries.keys[os.path.relpath(f"{place}/{key}", self._root)] = True
                self.libraries.sent.setdefault(place, {}).update(listing)
        self.contents.left_out |= dict.fromkeys(self.libraries.keys, "key")
        self.contents.keys += [path for path, is_sent in self.libraries.keys.items() if is_sent]

    def confirm_size(self, reporter: Reporter) -> None:
        for folder, listing in {**self.libraries.sent, self._root: self.found.listing}.items():
            _confirm_size(folder, listing, reporter)

    def freeze(self, writer: Writer, reporter: Reporter) -> LatestCode:
        found, builds = self.found, self.contents.builds
        with reporter.progress("code") as progress:
            code = snapshot(self._home, writer, self._root, found.listing, "code", progress).ref
        built = None
        if builds and not self._far and (self._environment.type == "none" or self._environment.remote_only):
            merged = _copy(found.listing)
            for path, stamp in stamps(builds):
                insert(merged, path, stamp)
            with reporter.progress("built files") as progress:
                built = snapshot(self._home, writer, self._root, merged, "built code", progress).ref
        repositories = {
            path: self._repository(writer, path, each, reporter) for path, each in found.repositories.items()
        }
        extras = replace(
            self.contents.extras(),
            included=self._included,
            built_code=built,
            repositories={path: digest for path, digest in repositories.items() if digest},
        )
        environments = tuple(sorted(found.environments))
        libraries = self.libraries.freeze(writer)
        return LatestCode(code, found.commit, found.dirty, self._environment, environments, libraries, extras)

    def _repository(self, writer: Writer, path: str, status: git.Status, reporter: Reporter) -> str | None:
        folder, prefix = os.path.normpath(f"{self._root}/{path}"), "" if path == "." else f"{path}/"
        if not isinstance(code := find(self.found.listing, path), dict):
            return None
        # Or `git diff` would print the values in an edited `.env`.
        status = replace(
            status, changed={each for each in status.changed if prefix + each not in self.contents.private.topics}
        )
        # In the job these are links, or are ignored by rules that lie outside the project.
        added = {*self._not_code, *self.found.environments, *self.contents.sent_though_ignored()}
        excluded = sorted(each.removeprefix(prefix) for each in added if each.startswith(prefix))
        try:
            return snapshot_repository(self._home, writer, folder, status, code, excluded)
        except git.GitFailed as error:
            reporter.note(f"git failed in {folder} ({error}), so git will find no repository in the job.")
            return None


def inside(root: str, paths: Iterable[str]) -> list[str]:
    return [os.path.relpath(path, root) for path in paths if path.startswith(f"{root}/")]


def _copy(listing: Listing) -> Listing:
    return {name: _copy(value) if isinstance(value, dict) else value for name, value in listing.items()}


def _confirm_size(root: str, listing: Listing, reporter: Reporter) -> None:
    if (size := listed_size(listing)) <= LARGE_CODE:
        return
    sizes = sorted(((listed_size({name: listing[name]}), name) for name in listing), reverse=True)[:3]
    largest = ", ".join(f"{name} {format_size(each)}" for each, name in sizes)
    story = f"The code in {root} is {format_size(size)} ({largest})."
    if not reporter.agree(f"{story} Take it all?"):
        raise UsageError(
            f"{story} Name what is not code under `data` or `ignore` in job.yml, or add --yes, "
            "which also lets the job spill to a paid provider that it allows."
        )
