"""Finds keys whose format says nothing: by the name that they are assigned to, or because they are the user's own."""

import contextlib
import itertools
import os
import re

_VALUE = rb"([\w+/=.-]{20,400}+)(?![(\[])"
_ASSIGNED = rb"""(?:ord|d)?\\?["']?\]?[ \t]*(?:(?:: ?str ?)?=|:|(?<=["']),)[ \t]*b?\\?["']?""" + _VALUE
# How it begins in lower case, and a pattern for the rest.
_AFTER_A_NAME = dict.fromkeys([b"key", b"token", b"secret", b"passw"], _ASSIGNED)
_ELSEWHERE = {
    b"bearer ": _VALUE,
    b"://": rb"[\w.-]{1,60}:([\w+=.-]{20,400})@",
    b"--": rb"""(?:[\w-]{0,30}(?:api.?key|(?:hf|hub|auth|access).token|password)|(?:wandb|openai).key) +["']?"""
    + _VALUE,
}
_KEY_NAME = rb"""(?x)
    (?i: secret | passw(?:or)?d )$
  | (?i: (?:api|access|secret|private|auth|subscription|license|app|master|bot)[_-]?(?:key|token) )$
  | (?i: (?:openai|anthropic|gemini|groq|mistral|cohere|deepseek|wandb|comet|neptune|slack|github)[_-]?(?:key|token) )$
"""
# Any other constant that ends so is a key too, unless it names a thing that is looked up by one.
_CONSTANT = rb"([A-Z\d]*)_(?:KEY|TOKEN)$"
_LOOKED_UP = rb"""(?x) PUB(?:LIC)? | CACHE | HASH | DATA(?:SET)? | SPLIT | SHARD | SAMPLE | SCENE | IMAGE | OBJECT
  | FILE | SHEET | MODEL | WEIGHTS? | CKPT | CHECKPOINT | ARTIFACT | RUN | EXP(?:ERIMENT)? | CONFIG | TASK"""
_FILE_NAME = rb"\.[a-z][a-z\d]{1,10}$"
_TOKEN_NAME = rb"(?i)(?:^|hf_|hub_)token$"  # Datasets name their rows so too, but in hexadecimal.
_SAMPLE = rb"(?i:example|sample|dummy|fake|test|xxxx|123456|abcdef|0000000|your)|Key|Secret|Token"  # or a class's name
_OWN_FILES = ("~/.aws/credentials", "~/.netrc", "~/.cache/huggingface/token")


def has_assigned_key(content: bytes) -> bool:
    """Whether a long random string is given to a name such as `api_key`, or is the password of a URL or a header."""
    lowered = content.lower()
    for start, rest in (_AFTER_A_NAME | _ELSEWHERE).items():
        for match in re.finditer(start + rest, lowered) if start in lowered else ():
            value, at = content[slice(*match.span(1))], match.start()
            if _is_random(value) and (start in _ELSEWHERE or _is_for_a_key(_name_at(content, at), value)):
                return True
    return False


def _name_at(content: bytes, at: int) -> bytes:
    before, after = content[max(0, at - 60) : at], content[at : at + 10]
    return b"".join([*re.findall(rb"(?:page )?[\w-]*\Z", before)[:1], *re.findall(rb"\A[A-Za-z]+", after)])


def _is_for_a_key(name: bytes, value: bytes) -> bool:
    if re.search(_KEY_NAME, name) or (re.search(_TOKEN_NAME, name) and value != value.lower()):
        return True
    constant = re.search(_CONSTANT, name)
    return constant is not None and not (re.fullmatch(_LOOKED_UP, constant[1]) or re.search(_FILE_NAME, value))


def _is_random(value: bytes) -> bool:
    """In a word or a path, few neighbours differ in kind: digit, small letter or capital."""
    kinds = [each >> 5 for each in value if chr(each).isalnum()]
    changes = sum(a != b for a, b in itertools.pairwise(kinds))
    enough = 0.25 if 1 in kinds else 0.45
    is_one_piece = re.search(rb"[A-Za-z\d]{12}", value) and len(set(value)) >= 10
    return bool(is_one_piece) and changes >= enough * len(kinds) and not re.search(_SAMPLE, value)


def own_keys() -> set[bytes]:
    """Those in this shell's variables and in the usual files. They are keys in whatever file they turn up."""
    found = [value for name, value in os.environb.items() if name.endswith((b"KEY", b"TOKEN", b"SECRET", b"PASSWORD"))]
    for path in _OWN_FILES:
        with contextlib.suppress(OSError), open(os.path.expanduser(path), "rb") as file:
            found += re.findall(rb"(?:secret_access_key *= *|password\s+|\A(?=hf_))(\S+)", file.read(1 << 16))
    return {each for each in found if len(each) >= 20 and each[:1] != b"/" and _is_random(each)}
