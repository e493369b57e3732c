"""Tells from a failed job's last lines whether it missed a path that was not sent with it."""

from __future__ import annotations

import os
import re
import shlex

from ..site.order import Order

_MISSING = re.compile(
    r"no such|not ?found|not exist|n't exist|(?:can ?not|can't|could ?not|couldn't|unable to|failed to) "
    r"(?:open|find|access|stat|load|read|import|locate)|no module named|missing|not a (?:file|directory)|is empty",
    re.IGNORECASE,
)
_WORD = re.compile(r"""'([^'\n]{1,300})'|"([^"\n]{1,300})"|([^\s'"`:,;()\[\]]{1,300})""")
_IMPORT = re.compile(r"No module named '([\w.]+)'|cannot import name '(\w+)' from [^']*'([\w.]+)'")
_ADVICE = {
    "ignored": "git ignores it; add --include {path} to send it",
    "data": "git ignores it; add --data {path} to send it, or run `monkey answers data yes`",
    "settings": "git ignores it; add --include {path} to send it, or run `monkey answers settings yes`",
    "named": "it holds a key, and is another user's; add --include {path} to a run of your own",
    "env": "it may hold keys; `monkey answers env yes` lets it leave your machine",
    "key": "it is a key; pass what the job needs with --secret, or add --include {path} to store it with the code",
    "build": "it was built for your own machine; build it in the command, or add --include {path}",
    "beside": "it is large and outside the project; add --data NAME={path}, and have the command read NAME",
    "home": "a home folder is never a project; run this from a folder of its own, or add --include {path}",
}


def explain(order: Order, root: str, last_lines: str) -> str | None:
    """The reason, with the flag that mends it. `root` is the job's folder."""
    for line in reversed(last_lines.splitlines()[-12:] if order.left_out else []):
        if _MISSING.search(line) and (path := _missed_path(order, root, line[:2000])):
            typed = shlex.quote(os.path.relpath(path, order.workdir))
            if (kind := _kind(order, path)) == "output":  # which may never have held that path
                folder = next(each for each in _above(path) if each in order.left_out)
                return (
                    f"`{folder}` was sent empty, since git ignores it; if `{path}` is an input, add --include {typed}"
                )
            return f"`{path}` was not sent, since " + _ADVICE[kind or "ignored"].format(path=typed)
    return None


def _missed_path(order: Order, root: str, line: str) -> str | None:
    if match := _IMPORT.search(line):
        module = (match[1] or f"{match[3]}.{match[2]}").replace(".", "/")
        return next((path for path in order.left_out if f"/{path}".partition(".")[0].endswith(f"/{module}")), None)
    root = os.path.realpath(root)
    for quoted, doubly, bare in reversed(_WORD.findall(line)):
        word = re.sub(r"/?[^/]*[*?].*|\.$", "", quoted or doubly or bare)  # a glob stands for its folder
        path = os.path.relpath(os.path.realpath(os.path.join(root, order.workdir, word or ".")), root)
        is_prose = bool(bare) and not re.search(r"[./]", bare) and f"{bare}:" not in line
        if not is_prose and _is_absent(f"{root}/{path}") and (kind := _kind(order, path)):
            return next(each for each in _above(path) if each in order.left_out) if kind == "data" else path
    return None


def _is_absent(full: str) -> bool:
    """An ignored folder is there, with nothing in it."""
    return not any(names for _, _, names in os.walk(full)) if os.path.isdir(full) else not os.path.exists(full)


def _above(path: str) -> list[str]:
    names = path.split("/")
    return ["/".join(names[:count]) for count in range(len(names), 0, -1)]


def _kind(order: Order, path: str) -> str | None:
    return next((order.left_out[each] for each in _above(path) if each in order.left_out), None)
