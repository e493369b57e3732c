"""Which files of a project are its code."""

import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field

from monkey.agent.storage.listing import Listing, Stamp, insert, is_environment, is_storable, stamp_of
from monkey.agent.storage.manifest import check_depth
from monkey.client.project import git
from monkey.client.project.ignored import PLACEHOLDERS
from monkey.client.project.ignores import Rule, is_ignored, job_file_rule, read_gitignore
from monkey.client.project.keys import is_dotenv
from monkey.common.errors import UsageError
from monkey.spec.job.config import Code

_NEVER = {".git", "monkey-output", "__pycache__"}


@dataclass(eq=False, repr=False)
class CodeListing:
    """A project's files as git or .gitignore has them, before `Contents` sorts what is ignored."""

    listing: Listing = field(default_factory=dict)
    commit: str | None = None
    dirty: bool = False
    environments: list[str] = field(default_factory=list)
    ignored: set[str] = field(default_factory=set)  # by git, and not named in job.yml
    ignored_in_parts: set[str] = field(default_factory=set)  # folders of which `ignored` has the entries instead
    repositories: dict[str, git.Status] = field(default_factory=dict)  # by folder
    is_home: bool = False  # the folder is no project, so all of it counts as ignored
    notes: list[str] = field(default_factory=list)


def list_code(root: str, parts: Sequence[Code], leave_out: set[str], always: Sequence[str] = ()) -> CodeListing:
    """Every tracked or unignored file of `parts`, less `leave_out`. What is named outright is taken even if ignored."""
    lister = _Lister(root, leave_out, [*leave_out, *(part.path for part in parts), *always])
    rules = lister.ask_git(root, "")
    for part in sorted(parts, key=lambda part: (part.path != ".", len(part.path))):
        full = os.path.join(root, part.path)
        if not os.path.exists(full):
            raise UsageError(f"`code` in job.yml names {part.path}, which is not in {root}.")
        lister.own_rule = job_file_rule(part.ignore)
        if part.path == ".":
            lister.found.listing = lister.walk(root, "", rules)
        elif os.path.isdir(full):
            above = lister.rules_above(part.path, rules)
            insert(lister.found.listing, part.path, lister.enter(full, f"{part.path}/", above))
        else:
            insert(lister.found.listing, part.path, stamp_of(os.stat(full)))
    for path in always:
        if os.path.isfile(full := os.path.join(root, path)):
            insert(lister.found.listing, path, stamp_of(os.stat(full)))
    lister.found.ignored -= {*(part.path for part in parts), *always}
    lister.mention_stray_links()
    return lister.found


def list_home(root: str, parts: Sequence[Code], leave_out: Sequence[str]) -> CodeListing:
    """Of a home folder, a job gets only what the user names."""
    listing = list_code(root, parts, set(leave_out)).listing if parts else {}
    return CodeListing(listing, ignored={*os.listdir(root)} - {*leave_out, *listing}, is_home=True)


class _Lister:
    def __init__(self, root: str, leave_out: set[str], named: list[str]) -> None:
        self.root = root
        self.leave_out = leave_out
        self.above_named = {path[:at] for path in named for at, letter in enumerate(path) if letter == "/"}
        self.found = CodeListing()
        self.own_rule: Rule | None = None
        self.git_ignored: set[str] = set()
        self.stray_links: list[str] = []

    def ask_git(self, folder: str, prefix: str) -> list[Rule] | None:
        """None if git decides below this folder; else no rules yet, and .gitignore files are read on the way."""
        try:
            status = git.status(folder, () if prefix else self.leave_out)
        except git.GitFailed as error:
            self.found.notes.append(f"git failed in {folder} ({error}), so only .gitignore files chose the code.")
            return []
        if not status:
            return []
        self.git_ignored.update(prefix + path for path in status.ignored)
        self.found.commit = self.found.commit if prefix else status.commit
        self.found.repositories[prefix.rstrip("/") or "."] = status
        self.found.dirty |= status.dirty
        return None

    def rules_in(self, folder: str, prefix: str, outer: list[Rule] | None) -> list[Rule] | None:
        return self.ask_git(os.path.realpath(folder), prefix) if os.access(f"{folder}/.git", os.F_OK) else outer

    def rules_above(self, path: str, rules: list[Rule] | None) -> list[Rule] | None:
        """Those that a walk from the root would have gathered on its way to `path`."""
        prefix = ""
        for name in path.split("/"):
            folder = os.path.join(self.root, prefix)
            rules = self.rules_in(folder, prefix, rules) if prefix else rules
            rules = rules if rules is None else [*rules, *read_gitignore(folder, prefix)]
            prefix += f"{name}/"
        return rules

    def enter(self, folder: str, prefix: str, rules: list[Rule] | None) -> Listing:
        return self.walk(folder, prefix, self.rules_in(folder, prefix, rules))

    def walk(self, folder: str, prefix: str, rules: list[Rule] | None) -> Listing:
        check_depth(prefix)
        if rules is not None:
            rules = [*rules, *read_gitignore(folder, prefix)]
        listing: Listing = {}
        ignored = []
        with os.scandir(folder) as entries:
            for entry in entries:
                path, is_folder = prefix + entry.name, entry.is_dir(follow_symlinks=False)
                if entry.name in _NEVER or path in self.leave_out:
                    continue
                if (is_folder or entry.is_symlink()) and is_environment(entry.path):
                    self.found.environments.append(path)
                elif (own := self.own_rule and self.own_rule(path, is_folder)) is True:
                    continue
                elif own is None and (path in self.git_ignored or (rules and is_ignored(rules, path, is_folder))):
                    ignored.append(path)
                else:
                    self._take(entry, path, listing, rules)
        is_all_ignored = ignored and prefix and listing.keys() <= PLACEHOLDERS  # as with `data/*`
        if is_all_ignored and prefix[:-1] in self.above_named:
            self.found.ignored_in_parts.add(prefix[:-1])
        elif is_all_ignored:
            ignored = [prefix[:-1]]
        for path in ignored:
            self._ignore(path)
        return listing

    def _ignore(self, path: str) -> None:
        """A folder counts by its parts if the user has named one of those."""
        if path in self.above_named and os.path.isdir(full := os.path.join(self.root, path)):
            self.found.ignored_in_parts.add(path)
            for name in set(os.listdir(full)) - _NEVER:
                self._ignore(f"{path}/{name}")
        elif path not in self.leave_out:
            self.found.ignored.add(path)

    def _take(self, entry: os.DirEntry[str], path: str, listing: Listing, rules: list[Rule] | None) -> None:
        try:
            if entry.is_dir(follow_symlinks=False):
                listing[entry.name] = self.enter(entry.path, f"{path}/", rules)
            elif is_storable((found := entry.stat(follow_symlinks=False)).st_mode):
                listing[entry.name] = stamp_of(found)
                if stat.S_ISLNK(found.st_mode) and not is_dotenv(entry.name):
                    target = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(entry.path)))
                    if target.split("/")[0] == "..":
                        self.stray_links.append(path)
        except FileNotFoundError:
            pass  # an editor's temporary file

    def mention_stray_links(self) -> None:
        if self.stray_links:
            self.found.notes.append(
                f"These links lead out of the project, so the job cannot use them: {', '.join(self.stray_links[:5])}. "
                "Name one under `data` or `code` in job.yml to send what it leads to."
            )


def find(listing: Listing, path: str) -> Stamp | Listing | None:
    found: Stamp | Listing | None = listing
    for name in path.split("/") if path != "." else ():
        found = found.get(name) if isinstance(found, dict) else None
    return found
