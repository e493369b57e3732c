"""The aliases in an OpenSSH config file, to offer as hosts."""

import glob
import os
import re
import shlex

USUAL = "~/.ssh/config"


def aliases(path: str, _depth: int = 0) -> list[str]:
    """Less patterns. What cannot be read has none: ssh itself will say what is wrong with it."""
    try:
        with open(os.path.expanduser(path), encoding="utf-8-sig", errors="replace") as file:
            lines = re.findall(r"(?im)^[ \t]*(host|include)[ \t=]+(.*)", file.read())
        settings = [(key.lower(), word) for key, rest in lines for word in shlex.split(rest, comments=True)]
    except (OSError, ValueError):
        return []
    found = []
    for key, word in settings:
        if key == "host" and not set(word) & set("*?!"):
            found.append(word)
        elif key == "include" and _depth < 4:
            pattern = os.path.join(os.path.expanduser("~/.ssh"), os.path.expanduser(word))
            found += [name for included in sorted(glob.glob(pattern)) for name in aliases(included, _depth + 1)]
    return list(dict.fromkeys(found))
