"""What looks like a key or a password. Parameters are stored, listed and shared, so these stay out of them."""

from __future__ import annotations

import re
from typing import Collection

from ..names import word_set, words_of

_ALWAYS = word_set(
    "password passwd pwd passphrase secret secrets credential credentials apikey authorization cookie dsn webhook"
)
_OF_A_SERVICE = word_set(
    "api access private ssh license client account subscription auth wandb openai hf comet neptune"
)
_OF_A_TOKENIZER = word_set("pad eos bos unk mask sep cls start end stop image special prefix placeholder decoder")
_OF_A_VERSION = word_set("commit sha hash revision rev digest checksum md5 sha256 fingerprint")
_KNOWN = re.compile(
    r"""\b (?: hf_\w{20} | sk[-_][\w-]{16} | gh[pousr]_\w{20} | github_pat_ | glpat- | xox[a-z]- | A[KS]IA[A-Z\d]{16}
            | AIza[\w-]{30} | eyJ[\w-]{15} | wandb_v\d_ | Bearer\ \S )
    | -----BEGIN | ://[^/\s@]*[:\w]@(?<!://git@) | [?&](?i:[\w-]*(?:token|key|sig|signature|password))=
    | hooks\.slack\.com | /api/webhooks/ | \$\{(?:oc\.)?env:
    """,
    re.VERBOSE,
)
_RANDOM = re.compile(r"[0-9a-f]{32,}|(?=.*\d.*\d)(?=.*[a-z][A-Z].*[a-z][A-Z])[A-Za-z\d+/]{32,}=*")


def is_secret(name: str, value: object, secrets: Collection[str] = ()) -> bool:
    """`secrets` are values that are known to be."""
    if isinstance(value, list):
        return any(is_secret(name, each, secrets) for each in value)
    if isinstance(value, dict):
        return any(is_secret(f"{name}.{key}", each, secrets) for key, each in value.items())
    if value is None or isinstance(value, bool):
        return False
    words, text = words_of(name), str(value)
    if _ALWAYS.intersection(words) or any(len(each) > 3 and each in text for each in secrets):
        return True
    if not isinstance(value, str) or re.fullmatch(r"[-+.\de]{0,12}", text):
        return False
    if words[-1:] == ["token"] and not _OF_A_TOKENIZER.intersection(words):
        return True
    if words[-1:] in (["key"], ["auth"]) and (
        _OF_A_SERVICE.intersection(words) or re.search(r"^(?=.*\d)\S{16,}$", text)
    ):
        return True
    return bool(_KNOWN.search(text) or (_RANDOM.fullmatch(text) and not _OF_A_VERSION.intersection(words)))
