"""Which values in a `.env` or settings file are keys, and which are plain settings."""

import re

from monkey.agent.metrics.params.secrecy import is_secret

_SETTING = re.compile(
    r"""(?<![\w.-])([A-Za-z_][\w.-]{0,80})["']?[ \t]*[:=][ \t]*(?:"([^"]*)"|'([^']*)'|([^\s"'{\[][^\s]*))"""
)
_PASSWORD_IN_A_URL = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
_SHORTEST = 6  # masking a shorter value would spoil ordinary output


def keys_in(content: bytes) -> list[str]:
    found = []
    for name, *spellings in _SETTING.findall(content.decode("utf-8-sig", errors="replace")):
        value = "".join(spellings).strip()
        if not re.fullmatch(r"\$.*|[-+.\de]{0,12}|(?i:true|false|none|null)", value) and is_secret(name, value):
            found += _PASSWORD_IN_A_URL.findall(value) or [value]
    return [each for each in dict.fromkeys(found) if len(each) >= _SHORTEST]
