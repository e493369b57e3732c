"""Patterns as .gitignore has them, for where git cannot be asked.

A rule judges one path and never the folders above it: its caller walks down, and does not enter an ignored folder.
"""

import contextlib
import re
from collections.abc import Callable, Iterable

# Given a path from the root and whether it is a folder: ignored, taken back by a `!`, or None for no opinion.
Rule = Callable[[str, bool], bool | None]

_TOKEN = re.compile(r"(?<![^/])\*\*+(?:/|$)|\*|\[[!^]?+\]?+[^\]]*\]|\\.|.", re.DOTALL)


def is_ignored(rules: list[Rule], path: str, is_folder: bool) -> bool:
    return next((verdict for rule in reversed(rules) if (verdict := rule(path, is_folder)) is not None), False)


def read_gitignore(folder: str, prefix: str) -> list[Rule]:
    try:
        with open(f"{folder}/.gitignore", encoding="utf-8-sig", errors="surrogateescape") as file:
            return [_pattern_rule(file.read().split("\n"), prefix)]
    except (FileNotFoundError, IsADirectoryError, PermissionError):
        return []


def job_file_rule(entries: Iterable[str]) -> Rule | None:
    """A plain entry is a path from the root. One with a wildcard or a `!` reads as in .gitignore."""
    lines = [
        re.sub(r"^(!?)\./", r"\1/", entry)
        if re.search(r"^!|[*?[]", entry)
        else "/" + entry.removeprefix("./").strip("/")
        for entry in entries
    ]
    return _pattern_rule(lines, "") if lines else None


def _pattern_rule(lines: list[str], prefix: str) -> Rule:
    patterns = []
    for line in reversed(lines):
        glob = re.sub(r"(?<!\\) +$", "", line).removeprefix("!")
        if glob.strip("/") and not line.startswith("#"):
            with contextlib.suppress(re.error):  # to git too, a malformed pattern matches nothing
                patterns.append((_compile(glob.removesuffix("/")), glob.endswith("/"), not line.startswith("!")))

    def rule(path: str, is_folder: bool) -> bool | None:
        for pattern, folders_only, verdict in patterns:
            if (is_folder or not folders_only) and pattern.fullmatch(path, len(prefix)):
                return verdict
        return None

    return rule


def _compile(glob: str) -> re.Pattern[str]:
    anchored = glob.removeprefix("/") if "/" in glob else f"**/{glob}"
    return re.compile("".join(map(_translate, _TOKEN.findall(anchored))), re.DOTALL)


def _translate(token: str) -> str:
    if token.startswith("**"):
        return "(?:.*/)?" if token.endswith("/") else ".+"
    if token.startswith("[") and len(token) > 1:
        members = re.sub(r"[\[&~|]", r"\\\g<0>", token[1:-1])
        return f"(?!/)[{re.sub('^!', '^', members)}]"
    return {"*": "[^/]*", "?": "[^/]"}.get(token) or re.escape(token[-1])
