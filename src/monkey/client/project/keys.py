"""Keeps keys out of snapshots, which are stored, shown, and sent to buckets and machines."""

import contextlib
import functools
import os
import re
import stat
from collections.abc import Container

from monkey.agent import files
from monkey.agent.storage.listing import Listing, Stamp, stamp_of
from monkey.agent.storage.snapshot import OVERLAP
from monkey.client.project import archives, caches
from monkey.client.project.unknown_keys import has_assigned_key, own_keys
from monkey.common.errors import UsageError
from monkey.common.home import Home

_VARIABLES = ("GOOGLE_APPLICATION_CREDENTIALS", "AWS_SHARED_CREDENTIALS_FILE")
_USUAL = ("~/.aws/credentials", "~/.config/gcloud/application_default_credentials.json")
_FOLDERS = {".ssh", ".aws", ".gnupg", ".azure", ".kube"}
_NAMES = {".netrc", "_netrc", ".git-credentials", ".pgpass", ".pypirc", ".s3cfg", ".env", "id_rsa", "id_ed25519"}
_SHARED = {"example", "sample", "template", "dist", "defaults"}
_BINARY_KEYS = (".p12", ".pfx", ".jks", ".keystore", ".keytab")
# These are never keys themselves, though one may be pasted into them.
_SOURCES = (
    *(".py", ".pyi", ".pyx", ".ipynb", ".md", ".rst", ".tex", ".R", ".jl", ".c", ".h", ".cc", ".cpp", ".cu"),
    *(".js", ".ts", ".go", ".rs", ".java", ".html", ".css"),
)
_SCRIPTS = (".sh", ".bash", ".sbatch", ".slurm")
_LARGEST = 32 << 10  # A larger file is data, such as a corpus, unless it is source, settings or a bundle.
_LARGEST_BUNDLE = 1 << 20
_LARGEST_SOURCE = 64 << 20
# Each key below begins as a token does, or has a sign in lower case. To look for those first is many times quicker.
_TOKENS = (b"hf_", b"sk-", b"gh", b"github_pat_", b"glpat-", b"wandb_v")
_SIGNS = (b"private key", b"-key-", b"_account", b"authorized_", b"secret", b"_auth", b'"auth', b'"key"', b"password")
_KEY = rb"""
    -----BEGIN[A-Z0-9\ ]*\ PRIVATE\ KEY(?:\ BLOCK)?-----(?:\s|\\n|[\w-]+:.*\n)*[\w+/]{16} | \APuTTY-User-Key-File-
  | "type"\s*:\s*"(?:service_account|authorized_user)" (?=[^{}]*"(?:private_key|refresh_token)")
  | "(?:private_key|refresh_token)"[^{}]*"type"\s*:\s*"(?:service_account|authorized_user)"
  | (?im:^[\ \t]*(?:export\ )?(?:aws_|gs_)?secret_access_key[\ \t]*[=:][\ \t]*["']?[\w/+-]{12})
  | (?i:\A[^\n]*access\ key\ id,secret\ access\ key) | "SecretAccessKey"\s*:\s*"[\w/+]{20}
  | \A\s*\{\s*"(?:installed|web)"\s*:[^}]*"client_secret"
  | client-key-data:\ *[\w+/]{20} | "auths"\s*:\s*\{[^}]*"auth"\s*:\s*"\w | :_auth(?:Token)?=[^$\s]
  | \A\s*\{\s*"username"\s*:\s*"[^"]+"\s*,\s*"key"\s*: | (?m:^)machine\s+\S+\s+login\s+\S+\s+password\s
  | \A\s*(?:hf_\w{30,} | sk-[\w-]{30,} | gh[pousr]_\w{30,} | github_pat_\w+ | glpat-\S+ | wandb_v\d_\S+)\s*\Z
"""
# A bundle is PEM, a kubeconfig or JSON with a key as one of its own parts. In a corpus, a key lies within some text.
_BUNDLE = {
    b"PRIVATE KEY": rb"""(?x) \A(?=(?s:.{0,4096}?)(?m:^)-----BEGIN\ )(?s:.*?)(?m:^)-----BEGIN[A-Z\d\ ]*\ PRIVATE\ KEY
        | "(?i:[\w.-]*(?:key|pem)[\w.-]*)"\s*:\s*"-----BEGIN[A-Z\d\ ]*\ PRIVATE\ KEY""",
    b"client-key-data": rb"""(?m:^ *client-key-data: *|"client-key-data"\s*:\s*")[\w+/]{20}""",
    b'"auths"': rb'"auths"\s*:\s*\{[^}]*"auth"\s*:\s*"\w',
    b'"SecretAccessKey"': rb'"SecretAccessKey"\s*:\s*"[\w/+]{20}',
}
_ASSIGNED = rb"""[\\"'\]\s:=,]+([\w+/]{40,})"""
# How a pasted key begins, and a pattern for the rest. Only a whole key counts, since source often quotes a format.
_PASTED = {
    b"PRIVATE KEY": rb"""(?: BLOCK)?-----(?:[\w-]+: .*\n|\\+[nr]|b?["']|[\s+,#])*+([A-Za-z\d+/]{60,})""",
    b"AKIA": rb"""[A-Z2-7]{16}\b(?s:.{0,200}?)["' ]([A-Za-z\d+/]{40})[\\"'\s]""",
    **dict.fromkeys([b"secret_access_key", b"SECRET_ACCESS_KEY", b"ecretAccessKey", b"WANDB_API_KEY"], _ASSIGNED),
    b"wandb.login(": rb"(?:key)?" + _ASSIGNED,
    b"AccountKey=": rb"([A-Za-z\d+/]{86})==",
    b"hf_": rb"(?<!\whf_)([A-Za-z]{34})\b",
    b"sk-": rb"(?<![\w-]sk-)((?:proj|ant|svcacct)-[\w-]{80,}|[A-Za-z\d]{48}\b)",
    b"ghp_": rb"([A-Za-z\d]{36})\b",
    b"github_pat_": rb"(\w{82})",
    b"glpat-": rb"([\w-]{20,})",
    b"gsk_": rb"([A-Za-z\d]{52})\b",
    b"AIzaSy": rb"(?<![\w+/]AIzaSy)([\w-]{33})(?![\w+/-])",
    b"xoxb-": rb"\d+-\d+-([A-Za-z\d]{24,})",
    b"hooks.slack.com/services/": rb"\w+/\w+/([A-Za-z\d]{24})",
}
_VARIABLE_FIRST = rb"(?:#.*\n|\s)*+(?:export +)?[A-Z_][A-Z\d_]*\s*=|\S+\s*\Z"


def is_dotenv(name: str) -> bool:
    """Not `.env.example`, which is there to be shared."""
    is_one = name.endswith((".env", ".envrc")) or (name.startswith(".env") and not name[4:5].isalpha())
    return is_one and _SHARED.isdisjoint(name.replace("-", ".").replace("_", ".").split("."))


def is_key(content: bytes) -> bool:
    """Whether the file as a whole is one."""
    lowered = (content := _plain(content)).lower()
    may_be = content.lstrip().startswith(_TOKENS) or any(sign in lowered for sign in _SIGNS)
    return may_be and b"examplekey" not in lowered and bool(re.search(_KEY, content, re.VERBOSE))


def has_pasted_key(content: bytes) -> bool:
    return _has_known_key(content) or has_assigned_key(content)


def _has_known_key(content: bytes) -> bool:
    """A sample, such as a row of x or the one in AWS's manual, does not count."""
    patterns = (re.escape(start) + rest for start, rest in _PASTED.items() if start in content)
    found = (key for pattern in patterns for key in re.findall(pattern, content))
    return any(len(set(key)) >= 8 and b"EXAMPLE" not in key.upper() for key in found)


def has_secret(content: bytes) -> bool:
    """Whether a setting in it looks like a key or a password. Ordinary source often does."""
    from monkey.spec.job.private_files import keys_in

    return b"\0" not in content and bool(keys_in(content))


def _is_env(name: str, content: bytes) -> bool:
    if not re.match(_VARIABLE_FIRST, content := _plain(content)):
        return False
    from monkey.spec.job.private_files import is_list_of_keys

    return is_list_of_keys(name, content)


def _is_source(name: str) -> bool:
    return name.endswith((*_SOURCES, *_SCRIPTS, ".yaml", ".yml", ".toml"))


def _is_searched(name: str, size: int) -> bool:
    return size <= (_LARGEST_SOURCE if _is_source(name) else _LARGEST_BUNDLE)


def _holds_key(name: str, content: bytes, *, is_data: bool = False) -> bool:
    """In a dataset's samples, a field that is called `password` is no sign of a key."""
    if _is_all_key(name, content):
        return True
    if _is_source(name):
        return has_pasted_key(content)
    return len(content) <= _LARGEST and (_has_known_key if is_data else has_pasted_key)(content)


def _is_text(start: bytes) -> bool:
    return b"\0\0\0" not in start[:1024]


def _key_in_archive(full: str) -> str | None:
    """The first member that is a key. Published source often has samples, so pasted keys of known kinds alone count."""
    for path, content in archives.members(full, _LARGEST) if full.endswith(archives.ENDINGS) else ():
        *folders, name = path.split("/")
        if name in _NAMES - {".env"} or name.endswith(_BINARY_KEYS) or _FOLDERS.intersection(folders):
            return path
        if content and _is_text(content) and (_is_all_key(name, content) or _has_known_key(content)):
            return path
        if is_dotenv(name) and has_secret(content):
            return path
    return None


def _is_named_as_key(name: str) -> bool:
    return name in _NAMES or name.endswith(_BINARY_KEYS) or (is_dotenv(name) and not name.endswith(_SOURCES))


def _is_all_key(name: str, content: bytes) -> bool:
    if name.endswith(_SOURCES):
        return False
    if len(content) > _LARGEST:
        patterns = (pattern for sign, pattern in _BUNDLE.items() if sign in content)
        return not name.endswith(_SCRIPTS) and any(re.search(pattern, content) for pattern in patterns)
    return (is_key(content) and not name.endswith(_SCRIPTS)) or _is_env(name, content)


def _plain(content: bytes) -> bytes:
    """Without NULs and a byte order mark, UTF-16 reads like ASCII."""
    return content.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")


class Keys:
    """Finds the keys in one folder, by their names and their content.

    Each snapshot of the user's files is shown to it first. A file is read once for as long as it stays the same.
    """

    def __init__(self, home: Home, root: str, of: str = "") -> None:
        """`of` is the part of the root that is searched, if not all."""
        self._root = root
        self._cache = caches.Cache(home, f"6 keys {of or root}")
        self._harmless: set[int] = set()
        # The providers' own keys are known whatever their format.
        self._accounts: dict[Stamp, str] = {}
        for path in map(home.locate, _paths(home)):
            with contextlib.suppress(OSError):
                self._accounts[stamp_of(os.stat(path))] = os.path.abspath(path)
        self._sizes = {stamp[1] for stamp in self._accounts}

    @functools.cached_property
    def _harmless_before(self) -> set[int]:
        return set(self._cache.load())

    @functools.cached_property
    def _own(self) -> set[bytes]:
        return own_keys()

    def take_out(self, listing: Listing, prefix: str = "", ignored: Container[str] = ()) -> list[str]:
        """Remove keys, files with one in them and `.env` files, and return their paths.

        `prefix` is the listing's place in the root. In a file that git has `ignored`, any password counts too.
        """
        found = []
        for name, value in list(listing.items()):
            if isinstance(value, dict) and name not in _FOLDERS:
                found += self.take_out(value, f"{prefix}{name}/", ignored)
            elif isinstance(value, dict) or self._has_key(prefix + name, name, value, ignored):
                del listing[name]
                found.append(prefix + name)
        return found

    def _has_key(self, path: str, name: str, stamp: Stamp, ignored: Container[str]) -> bool:
        is_file = stat.S_ISREG(stamp[0])
        if _is_named_as_key(name) or (stamp[1] in self._sizes and is_file and self._is_an_accounts(path, stamp)):
            return True
        if hash(stamp) not in self._harmless_before:
            if not is_file:
                return False
            content = self._read(path) if _is_searched(name, stamp[1]) else b""
            if _holds_key(name, content) or (path in ignored and has_secret(content)) or self._hides_key(path, content):
                return True
        self._harmless.add(hash(stamp))
        return False

    def _hides_key(self, path: str, content: bytes) -> bool:
        """Whether it has one of the user's own keys, or is an archive with a key. Without `content`, it is read."""
        if _key_in_archive(full := os.path.join(self._root, path)):
            return True
        if content or not self._own:
            return any(key in content for key in self._own)
        with contextlib.suppress(FileNotFoundError), open(full, "rb") as file:
            while _is_text(content := content[-OVERLAP:] + (chunk := file.read(files.CHUNK))) and chunk:
                if any(key in content for key in self._own):
                    return True
        return False

    def is_in_data(self, full: str, stamp: Stamp, start: bytes) -> bool:
        """Of a dataset's file, as it is read to be stored. `start` is its first chunk."""
        *folders, name = (path := full.removeprefix(f"{self._root}/")).split("/")
        if _is_named_as_key(name) or _FOLDERS.intersection(folders):
            return True
        if stamp[1] in self._sizes and self._is_an_accounts(path, stamp):
            return True
        if member := _key_in_archive(full):
            raise _refusal(full, f"holds a key, {member}")
        if not (_is_searched(name, stamp[1]) and _is_text(start)):
            return False
        return _holds_key(name, start if len(start) == stamp[1] else self._read(path), is_data=True)

    def check_data(self, full: str, chunk: bytes) -> None:
        """Of each chunk of a dataset's file, with the end of the one before."""
        if _is_text(chunk) and any(key in chunk for key in self._own):
            raise _refusal(full, "holds one of your own keys")

    def is_env(self, path: str) -> bool:
        """Whether it is a `.env`, by its name or its content. A cloud's own credentials file is not."""
        name = os.path.basename(path)
        return is_dotenv(name) or _is_env(name, self._read(path))

    def is_pasted_into(self, path: str) -> bool:
        """Whether it is source, settings or an archive with a key in it, and not a key itself."""
        name, content = os.path.basename(path), self._read(path)
        if _is_named_as_key(name) or _is_all_key(name, content) or not content:
            return False
        return has_pasted_key(content) or self._hides_key(path, b"")

    def _read(self, path: str) -> bytes:
        with (
            contextlib.suppress(FileNotFoundError, IsADirectoryError),
            open(os.path.join(self._root, path), "rb") as file,
        ):
            return file.read(min(os.fstat(file.fileno()).st_size, _LARGEST_SOURCE))
        return b""

    def _is_an_accounts(self, path: str, stamp: Stamp) -> bool:
        alike = [each for known, each in self._accounts.items() if known[1] == stamp[1]]
        return stamp in self._accounts or bool(stamp[1] and self._read(path) in map(self._read, alike))

    def remember(self) -> None:
        if self._harmless and not self._harmless <= self._harmless_before:
            self._cache.save(self._harmless)


def _refusal(full: str, what: str) -> UsageError:
    """To leave the file out would change what the job learns from."""
    return UsageError(
        f"{full} {what}, and data is stored and sent. Take the key out, or name the file under `code` in job.yml or "
        "with --include, to send it as it is."
    )


def _paths(home: Home) -> list[str]:
    paths = []
    for cloud in files.names_in(home.join("clouds")):
        environ = (files.read_json(home.join("clouds", cloud, "account.json")) or {}).get("environ") or {}
        paths += [*_USUAL, *(environ[name] for name in _VARIABLES if name in environ)]
    with contextlib.suppress(FileNotFoundError), open(home.providers_file, "rb") as file:
        if b"credentials" in file.read().replace(b"\0", b""):  # parsing it would slow everyone else's submits
            from monkey.spec.providers.providers_file import key_files

            paths += key_files(home.providers_file)
    return paths
