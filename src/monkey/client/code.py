"""Which files of a project are its code."""

import os
import stat
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from monkey._errors import UsageError
from monkey.agent.listing import Listing, insert, is_environment, is_storable, stamp_of
from monkey.agent.manifest import check_depth
from monkey.client import git
from monkey.client.ignores import Rule, is_ignored, job_file_rule, read_gitignore
from monkey.spec.job import Code

_NEVER = {".git", "monkey-output", "__pycache__"}
_LARGE_BYTES, _LARGE_FILES = 10 << 20, 500


@dataclass
class CodeListing:
    listing: Listing = field(default_factory=dict)
    commit: str | None = None
    dirty: bool = False
    environments: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def list_code(root: str, parts: Sequence[Code], leave_out: set[str], always: Iterable[str] = ()) -> CodeListing:
    """Every tracked or unignored file of `parts`, less `leave_out`. What is named outright is taken even if ignored."""
    lister = _Lister(root, leave_out)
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
    lister.mention_what_was_left_out([part.path for part in parts])
    return lister.found


class _Lister:
    def __init__(self, root: str, leave_out: set[str]) -> None:
        self.root = root
        self.leave_out = leave_out
        self.found = CodeListing()
        self.own_rule: Rule | None = None
        self.git_ignored: set[str] = set()
        self.ignored: list[str] = []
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
                    self.ignored.append(path)
                else:
                    self._take(entry, path, listing, rules)
        return listing

    def _take(self, entry: os.DirEntry[str], path: str, listing: Listing, rules: list[Rule] | None) -> None:
        try:
            if entry.is_dir(follow_symlinks=False):
                listing[entry.name] = self.enter(entry.path, f"{path}/", rules)
            elif is_storable((found := entry.stat(follow_symlinks=False)).st_mode):
                listing[entry.name] = stamp_of(found)
                if stat.S_ISLNK(found.st_mode):
                    target = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(entry.path)))
                    if target.split("/")[0] == "..":
                        self.stray_links.append(path)
        except FileNotFoundError:
            pass  # an editor's temporary file

    def mention_what_was_left_out(self, named: list[str]) -> None:
        ignored = sorted(path for path in self.ignored if path not in named and os.path.basename(path)[0] != ".")
        if large := [path for path in ignored[:50] if _is_large(os.path.join(self.root, path))]:
            self.found.notes.append(
                f"Left out because git ignores them, though large: {', '.join(large)}. To send one, add "
                f"`--data {large[0]}` or list it under `data` in job.yml; to hear no more, list it under `ignore`."
            )
        if modules := [path for path in ignored if _is_in_package(os.path.join(self.root, path))]:
            self.found.notes.append(
                f"Left out because git ignores them, though the job may import them: {', '.join(modules[:5])}. "
                f"To send one, write `code: [{{path: .}}, {{path: {modules[0]}}}]` in job.yml; "
                "to hear no more, list it under `ignore`."
            )
        if self.stray_links:
            self.found.notes.append(
                f"These links lead out of the project, so the job cannot use them: {', '.join(self.stray_links[:5])}. "
                "Name one under `data` or `code` in job.yml to send what it leads to."
            )


def _is_in_package(path: str) -> bool:
    """As an extension built in place is, or a generated _version.py."""
    return path.endswith((".py", ".so")) and os.path.exists(f"{os.path.dirname(path)}/__init__.py")


def _is_large(path: str) -> bool:
    """Looks only as far as it takes to tell."""
    if not os.path.isdir(path):
        return os.path.isfile(path) and os.stat(path).st_size > _LARGE_BYTES
    count = size = 0
    pending = [path]
    while pending and count <= _LARGE_FILES and size <= _LARGE_BYTES:
        try:
            with os.scandir(pending.pop()) as entries:
                for entry in entries:
                    if (count := count + 1) > _LARGE_FILES:
                        break
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
                    else:
                        size += entry.stat(follow_symlinks=False).st_size
        except OSError:
            continue
    return count > _LARGE_FILES or size > _LARGE_BYTES
