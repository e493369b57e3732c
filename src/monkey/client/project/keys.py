"""Keeps keys out of snapshots, which are stored, shown, and sent to buckets and machines."""

import contextlib
import functools
import os
import re
import stat

from monkey.agent import files
from monkey.agent.storage.listing import Listing, Stamp, stamp_of
from monkey.client.project import caches
from monkey.common.home import Home

_VARIABLES = ("GOOGLE_APPLICATION_CREDENTIALS", "AWS_SHARED_CREDENTIALS_FILE")
_USUAL = ("~/.aws/credentials", "~/.config/gcloud/application_default_credentials.json")
_FOLDERS = {".ssh", ".aws", ".gnupg", ".azure", ".kube"}
_NAMES = {".netrc", "_netrc", ".git-credentials", ".pgpass", ".pypirc", ".s3cfg", ".env", "id_rsa", "id_ed25519"}
_SHARED = {"example", "sample", "template", "dist", "defaults"}
_BINARY_KEYS = (".p12", ".pfx", ".jks", ".keystore", ".keytab")
# Source may quote a key's format, and the job would not run without it. The others never hold one.
_NOT_READ = (
    *(".py", ".pyi", ".pyx", ".ipynb", ".md", ".rst", ".tex", ".R", ".jl", ".c", ".h", ".cc", ".cpp", ".cu"),
    *(".js", ".ts", ".go", ".rs", ".java", ".html", ".css", ".png", ".jpg", ".jpeg", ".npy", ".pt", ".wav", ".so"),
)
_LARGEST = 32 << 10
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


def is_dotenv(name: str) -> bool:
    """Not `.env.example`, which is there to be shared."""
    is_one = name.endswith((".env", ".envrc")) or (name.startswith(".env") and not name[4:5].isalpha())
    return is_one and _SHARED.isdisjoint(name.replace("-", ".").replace("_", ".").split("."))


def is_key(content: bytes) -> bool:
    return bool(re.search(_KEY, _plain(content), re.VERBOSE))


def _plain(content: bytes) -> bytes:
    """Without NULs and a byte order mark, UTF-16 reads like ASCII."""
    return content.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")


class Keys:
    """Those in one folder. Each file is read once for as long as it stays the same."""

    def __init__(self, home: Home, root: str, of: str = "") -> None:
        """`of` is the part of the root that is searched, if not all."""
        self._root = root
        self._cache = caches.Cache(home, f"2 keys {of or root}")
        self._harmless: set[int] = set()
        # The providers' own keys are known whatever their format.
        self._accounts: dict[Stamp, str] = {}
        for path in map(home.locate, _paths(home)):
            with contextlib.suppress(OSError):
                self._accounts[stamp_of(os.stat(path))] = path
        self._sizes = {stamp[1] for stamp in self._accounts}

    @functools.cached_property
    def _harmless_before(self) -> set[int]:
        return set(self._cache.load())

    def take_out(self, listing: Listing, prefix: str = "") -> list[str]:
        """Remove keys and `.env` files, and return their paths. `prefix` is the listing's place in the root."""
        found = []
        for name, value in list(listing.items()):
            if isinstance(value, dict) and name not in _FOLDERS:
                found += self.take_out(value, f"{prefix}{name}/")
            elif isinstance(value, dict) or self._is_key(prefix, name, value):
                del listing[name]
                found.append(prefix + name)
        return found

    def take_out_known(self, listing: Listing, prefix: str) -> list[str]:
        """By name and stamp alone, for a folder too full to read."""
        names = listing.keys() & _NAMES
        if self._accounts:
            names |= {name for name, stamp in listing.items() if stamp in self._accounts}
        for name in names:
            del listing[name]
        return sorted(prefix + name for name in names)

    def _is_key(self, prefix: str, name: str, stamp: Stamp) -> bool:
        if stamp[1] in self._sizes and stat.S_ISREG(stamp[0]) and self._is_an_accounts(prefix + name, stamp):
            return True
        if name.endswith(_NOT_READ):
            return False
        if name in _NAMES or name.endswith(_BINARY_KEYS) or is_dotenv(name):
            return True
        if not (stat.S_ISREG(stamp[0]) and 0 < stamp[1] <= _LARGEST):
            return False
        if hash(stamp) not in self._harmless_before:
            content = _read(f"{self._root}/{prefix}{name}")
            if (is_key(content) and not name.endswith(".sh")) or self.is_env(prefix + name):
                return True
        self._harmless.add(hash(stamp))
        return False

    def is_env(self, path: str) -> bool:
        """Whether it is a `.env`, by its name or its content. A cloud's own credentials file is not."""
        from monkey.spec.job.private_files import is_list_of_keys

        name, full = os.path.basename(path), f"{self._root}/{path}"
        return is_dotenv(name) or (os.path.isfile(full) and is_list_of_keys(name, _plain(_read(full))))

    def _is_an_accounts(self, path: str, stamp: Stamp) -> bool:
        alike = [each for known, each in self._accounts.items() if known[1] == stamp[1]]
        return stamp in self._accounts or bool(stamp[1] and _read(f"{self._root}/{path}") in map(_read, alike))

    def remember(self) -> None:
        if self._harmless and not self._harmless <= self._harmless_before:
            self._cache.save(self._harmless)


def _read(path: str) -> bytes:
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        return file.read(_LARGEST)
    return b""


def _paths(home: Home) -> list[str]:
    paths = []
    for cloud in files.names_in(home.join("clouds")):
        environ = (files.read_json(home.join("clouds", cloud, "account.json")) or {}).get("environ") or {}
        paths += [*_USUAL, *(environ[name] for name in _VARIABLES if name in environ)]
    with contextlib.suppress(FileNotFoundError), open(home.providers_file, "rb") as file:
        if b"credentials" in file.read().replace(b"\0", b""):  # parsing it would slow everyone else's submits
            from monkey.spec.providers.providers_file import load_providers

            paths += filter(None, (each.options.get("credentials") for each in load_providers(home.providers_file)))
    return paths
