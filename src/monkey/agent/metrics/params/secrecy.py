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
_OF_A_LOGIN = _OF_A_SERVICE | word_set("db database user admin smtp mail redis proxy")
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
_NAMED = re.compile(r"([A-Za-z][\w.-]{0,80})=([^\s;,&]+)|--([\w.-]{1,80}) +([^\s-]\S*)")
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
    if _is_named_as_a_key(words, text) or _KNOWN.search(text):
        return True
    # A value may hold names of its own, as `API_KEY=abc` and `--token abc` do.
    if any(is_secret(a or b, (c or d)[:200].replace("=", "")) for a, c, b, d in _NAMED.findall(text[:10_000])):
        return True
    return bool(_RANDOM.fullmatch(text) and not _OF_A_VERSION.intersection(words))


def _is_named_as_a_key(words: list[str], text: str) -> bool:
    """The last word says what it is, however that is spelled: `api_keys`, `api_key_2`, `access_key_id`, `hftoken`."""
    name = re.sub(r"(?:\d|id|value|str|string)+$", "", "".join(words))
    match = re.fullmatch(r"(.*?)(token|key|auth|pass|pw)(s?)", name)
    if not match:
        return False
    owner, kind, is_plural = match.groups()
    services = _OF_A_LOGIN if kind in ("pass", "pw") else _OF_A_SERVICE
    if owner.endswith(tuple(services)) or (kind in words[-1:] and services.intersection(words)):
        return not (kind == "token" and _OF_A_TOKENIZER.intersection(words))
    if kind == "token":
        return words[-1] == "token" and not _OF_A_TOKENIZER.intersection(words)
    return kind in ("key", "auth") and not is_plural and kind in words and bool(re.search(r"^(?=.*\d)\S{16,}$", text))
