"""Which values in a `.env` or settings file are keys, and which are plain settings."""

import re

from monkey.agent.metrics.params.secrecy import is_secret

_QUOTED = r""""((?:[^"\\]|\\.)*)"|'([^']*)'"""
_SETTING = re.compile(rf"""(?<![\w.-])([A-Za-z_][\w.-]{{0,80}})["']?[ \t]*[:=][ \t]*(?:{_QUOTED}|([^\s"'{{\[]\S*))""")
_VARIABLE = re.compile(rf"(?m)^[ \t]*(?:export +)?([A-Z_][A-Z\d_]*)[ \t]*=[ \t]*(?:{_QUOTED}|(.*?)(?:[ \t]+#.*)?\r?$)")
_NO_VALUE = re.compile(r"\$[{(A-Z_].*|(?i:true|false|none|null)")
_PASSWORD = re.compile(r"(?i)(?:^|[_.-])(?:password|passwd|pass|pw|pin|secret)$")
_PASSWORD_IN_A_URL = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
_ONE_KEY = re.compile(r"(?=.*\d)[\w+/=.:-]{20,}")
_SHORTEST = 6  # masking a shorter value would spoil ordinary output


def keys_in(content: bytes) -> dict[str, str]:
    """Each key, with the name of its setting."""
    text = content.decode("utf-8-sig", errors="replace")
    found: dict[str, str] = {}
    if _ONE_KEY.fullmatch(text.strip()) and "=" not in text.strip().rstrip("="):
        return {text.strip(): "KEY"}
    for name, *spellings in [*_VARIABLE.findall(text), *_SETTING.findall(_VARIABLE.sub("", text))]:
        value = "".join(spellings).strip()
        is_plain = _NO_VALUE.fullmatch(value) or (re.fullmatch(r"[-+.\de]*", value) and len(value) < 13)
        if (not is_plain and is_secret(name, value)) or (_PASSWORD.search(name) and not _NO_VALUE.fullmatch(value)):
            forms = _PASSWORD_IN_A_URL.findall(value) or [value, re.sub(r"\\(.)", r"\1", value)]
            found |= {each: name for each in forms if len(each) >= _SHORTEST}
    return found


def is_list_of_keys(name: str, content: bytes) -> bool:
    """Whether it is a `.env` by another name: variables with a key among them, or one key in a file named for it."""
    text = content.decode("utf-8-sig", errors="replace")
    is_variables = not re.sub(r"(?m)^[ \t]*#.*", "", _VARIABLE.sub("", text)).strip()
    is_one = _ONE_KEY.fullmatch(text.strip()) and re.search(r"(?i)key|token|secret|passw", name)
    return bool((is_variables or is_one) and keys_in(content))
