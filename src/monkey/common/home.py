"""Where things live under MONKEY_HOME."""

import os
import stat

from monkey.common.errors import MonkeyError

_LONGEST_SOCKET_PATH = 100  # the kernel allows 104 bytes on macOS and 108 on Linux


class Home:
    """The paths in one MONKEY_HOME, which the client and the core share. Making one creates nothing on disk."""

    def __init__(self, path: str) -> None:
        self.path = os.path.realpath(os.path.expanduser(path))
        self.providers_file = self.join("providers.yml")
        self.database = self.join("monkey.db")
        self.database_file = self.join("database.json")  # names a PostgreSQL database that is used instead
        self.log = self.join("monkey.log")
        self.status = self.join("monkey.status")
        self.ballast = self.join("ballast")
        self.core_lock = self.join("core.lock")
        self.core_record = self.join("core.json")
        self.stop_request = self.join("core.stop")  # from a command on another host that shares the home
        # Results are brought home to this site, and the local provider runs jobs in it.
        self.site = self.join("site")
        self.store = self.join("site", "store")

    @classmethod
    def default(cls) -> "Home":
        return cls(os.environ.get("MONKEY_HOME") or "~/.monkey")

    def with_a_store_for_transit(self) -> "Home":
        """For the client of a core elsewhere. Nothing in that store is needed once a command has ended."""
        home = Home(self.path)
        home.store = self.join("cache", "store")
        return home

    def join(self, *names: str) -> str:
        return os.path.join(self.path, *names)

    def locate(self, setting: str) -> str:
        """A path as providers.yml gives it: from `~`, or relative to that file."""
        return self.join(os.path.expanduser(setting))

    def create(self) -> None:
        try:
            os.makedirs(self.path, 0o700, exist_ok=True)
            os.makedirs(self.site, 0o700, exist_ok=True)
        except OSError as error:
            raise MonkeyError(
                f"Cannot use {self.path} as Monkey's home: {error.strerror}. Point MONKEY_HOME at a writable folder."
            ) from None

    def socket(self, name: str = "core") -> str:
        """The path for a private Unix socket: in the home, unless that is too long for one."""
        room = _LONGEST_SOCKET_PATH - len(os.fsencode(self.path)) - len("/run/")
        # ssh binds its sockets under a name 17 characters longer, then renames them.
        if len(name) + 17 <= room:
            return os.path.join(_private_folder(self.join("run")), name)
        import hashlib

        # Not $TMPDIR: it differs between the shells that must all find the same core.
        tag = hashlib.sha256(os.fsencode(self.path)).hexdigest()[:16]
        return os.path.join(_private_folder(f"/tmp/monkey-{os.getuid()}"), f"{tag}-{name}")


def _private_folder(path: str) -> str:
    os.makedirs(path, 0o700, exist_ok=True)
    found = os.lstat(path)
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid():
        raise MonkeyError(f"{path} is not a folder of yours, so Monkey's socket cannot be private there. Remove it.")
    if found.st_mode & 0o077:
        os.chmod(path, 0o700)
    return path


def user_name() -> str:
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return str(os.getuid())
