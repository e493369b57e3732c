"""What a job gets of a project beyond the files that git would list, and what stays behind."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from monkey._answers import Answers
from monkey._home import Home
from monkey.agent import parents
from monkey.agent.listing import Listing, insert, is_environment, list_folder, stamp_of
from monkey.client import ignored
from monkey.client.code import CodeListing
from monkey.client.keys import Keys, is_dotenv
from monkey.client.voice import Voice, some
from monkey.spec.submission import Extras

_LARGEST_NAMED = 256 << 20  # A named file is copied for each job up to here, since the job may write to it.
_PRIVATE_BYTES = 384 << 10  # In base64 they must fit in a Kubernetes Secret.
_MOST_RECORDED = 200


class Contents:
    """Sorts what git ignores, and takes keys out. It adds to `code.listing` what is sent as code."""

    def __init__(self, home: Home, root: str, code: CodeListing, named: Collection[str]) -> None:
        """`named` is what `code` in job.yml and --include name, which is taken as it is."""
        self._root = root
        self._code = code
        self._named = named
        self._keys = Keys(home, root)
        self.answers = Answers(home, root)
        self.datasets: list[str] = []
        self.builds: Listing = {}
        self.files: dict[str, bytes] = {}  # carried as secrets are
        self.left_out: dict[str, str] = {}
        self.keys: list[str] = []  # that were to be sent, and are not
        self.notes: list[str] = []
        self._topics: dict[str, str] = {}  # of the private files: the answer that lets each leave this machine
        self._taken: list[str] = []
        self._built: list[str] = []
        self._folders: list[str] = []

    def sort(self, mentions: Mapping[str, bool], voice: Voice, *, large_as_data: bool = True) -> None:
        """`mentions` are the paths that the command names, and whether it writes to each."""
        kinds: defaultdict[str, list[str]] = defaultdict(list)
        for path in sorted(self._code.ignored):
            is_env = is_dotenv(os.path.basename(path)) and os.path.isfile(self._full(path))
            kinds["env" if is_env else self._kind(path, mentions)].append(path)
        self._folders += [
            path
            for path in mentions
            if 0 < path.split("/").count("..") <= parents.LEVELS
            and not path.endswith("..")
            and os.path.isdir(self._full(path))
        ]
        for path in kinds["env"]:
            self._carry(path, "env")
        for path in sorted(kinds["settings"], key=lambda path: path.endswith(".json")):
            if not self._carry_settings(path):
                kinds["data"].append(path)
        self._built = kinds["build"]
        for path in self._built:
            insert(self.builds, path, self._list(path))
        wanted = [path for path, is_written in mentions.items() if not is_written and self._is_wanted(path, kinds)]
        unnamed = [path for path in kinds["data"] if not _is_within(path, wanted)]
        agreed = kinds["data"] if unnamed and self._may_send(unnamed, voice) else []
        for path in sorted({*agreed, *wanted}):
            if not _is_within(os.path.dirname(path), {*self.datasets, *self._taken}):
                self._send(path, is_named=path in wanted, large_as_data=large_as_data)
        for kind in ("data", "output", "cache"):
            self._leave([path for path in kinds[kind] if path not in (*self.datasets, *self._taken)], kind)
        self.left_out |= {path: kind for kind in ("build", "home") for path in kinds[kind][:_MOST_RECORDED]}
        self._keys.take_out(self.builds)
        self.take_keys_out(self._code.listing)

    def _kind(self, path: str, mentions: Mapping[str, bool]) -> str:
        if self._code.is_home:
            return "home"
        is_written = mentions.get(path) or any(each.startswith(f"{path}/") and mentions[each] for each in mentions)
        is_read = any(f"{each}/".startswith(f"{path}/") and not mentions[each] for each in mentions)
        return "output" if is_written and not is_read else ignored.kind_of(self._root, path)

    def _is_wanted(self, path: str, kinds: Mapping[str, list[str]]) -> bool:
        """A command's words are no reason to send a whole folder of earlier results."""
        if not _is_within(path, self._code.ignored) or _is_within(path, [*kinds["env"], *self._code.environments]):
            return False
        if os.path.isfile(full := self._full(path)):
            return not (_is_within(path, kinds["build"]) and path.endswith(".so"))
        if not os.path.isdir(full) or is_environment(full):
            return False
        return path not in (*kinds["output"], *kinds["cache"]) and path not in kinds["home"]

    def _may_send(self, data: list[str], voice: Voice) -> bool:
        question = f"Git ignores {some(data)}, which may be data. Send what it ignores with this project's jobs?"
        if (answer := self.answers.ask("data", question, voice)) is None:
            self.notes.append(
                f"Left out, since git ignores it: {some(data)}. If jobs need it, run `monkey answers data yes`; "
                "if not, `monkey answers data no`."
            )
        return bool(answer)

    def _send(self, path: str, *, is_named: bool, large_as_data: bool) -> None:
        full = self._full(path)
        is_file = os.path.isfile(full)
        if is_file and path in self.files and _holds_keys(self.files[path]):
            self._topics[path] = "named"
        elif os.stat(full).st_size > _LARGEST_NAMED if is_file and is_named else ignored.is_large(full):
            if large_as_data:
                self.datasets.append(path)
                _remove(self._code.listing, path)
                self._drop_private(path)
        else:
            self._taken.append(path)
            insert(self._code.listing, path, self._list(path))
            for each in self._drop_private(path, keep=_holds_keys):
                _remove(self._code.listing, each)
                self._topics[each] = "named"

    def _drop_private(self, path: str, keep: Callable[[bytes], bool] = lambda _: False) -> list[str]:
        """Of the private files at or below a path that is now sent openly. Returns those that stay private."""
        below = [each for each in self.files if _is_within(each, [path]) and self._topics[each] != "env"]
        for each in [each for each in below if not keep(self.files[each])]:
            del self.files[each], self._topics[each]
        return [each for each in below if each in self.files]

    def _leave(self, paths: list[str], kind: str) -> None:
        for path in paths[:_MOST_RECORDED]:
            self.left_out[path] = "data" if kind == "data" else "ignored"
            if kind != "cache" and os.path.isdir(self._full(path)):
                self._folders += ignored.lasting_folders(self._root, path)

    def take_keys_out(self, listing: Listing) -> None:
        for path in self._keys.take_out(listing):
            if path in self._named:
                insert(listing, path, self._list(path))
            elif is_dotenv(os.path.basename(path)) and self._carry(path, "env"):
                continue
            else:
                self.keys.append(path)
                self.left_out[path] = "key"
        self._keys.remember()

    def _carry_settings(self, path: str) -> bool:
        """All of it, or nothing if that is too much."""
        full = self._full(path)
        below = (os.path.relpath(each.path, self._root) for each in ignored.files_below(full))
        paths = [each for each in below if self._is_worth_carrying(each)] if os.path.isdir(full) else [path]
        size = sum(map(len, self.files.values())) + sum(os.stat(self._full(each)).st_size for each in paths)
        if len(self.files) + len(paths) > ignored.MOST_SETTINGS or size > _PRIVATE_BYTES:
            return False
        for each in paths:
            folder, name = os.path.split(each)
            if is_dotenv(name):
                self._carry(each, "env")
            elif self._keys.take_out({name: stamp_of(os.stat(self._full(each)))}, f"{folder}/"):
                self.left_out[each] = "key"
            else:
                self._carry(each, "settings")
        return True

    def _is_worth_carrying(self, path: str) -> bool:
        return os.path.basename(path) not in ignored.PLACEHOLDERS and ignored.kind_of(self._root, path) == "settings"

    def _carry(self, path: str, topic: str) -> bool:
        with contextlib.suppress(FileNotFoundError, IsADirectoryError), open(self._full(path), "rb") as file:
            if len(content := file.read(ignored.LARGEST_SETTINGS + 1)) <= ignored.LARGEST_SETTINGS:
                self.files[path], self._topics[path] = content, topic
                return True
        self.left_out[path] = "key"
        return False

    def staying(self) -> dict[str, str]:
        """The private files that may not leave this machine, with the topic of each."""
        return {path: topic for path, topic in self._topics.items() if topic != "named" and not self.answers.get(topic)}

    def encoded_files(self, *, far: bool) -> dict[str, str]:
        from binascii import b2a_base64

        staying = self.staying() if far else {}
        return {
            path: b2a_base64(content, newline=False).decode()
            for path, content in self.files.items()
            if path not in staying
        }

    def sent_though_ignored(self) -> list[str]:
        return [*self._taken, *self.files, *self.datasets, *self._built]

    def extras(self) -> Extras:
        return Extras(
            folders=tuple(each for each in self._folders[:_MOST_RECORDED] if not _is_within(each, self.datasets)),
            taken=(*self._taken, *(path for path, topic in self._topics.items() if topic == "named")),
            private_files=dict(self._topics),
            staying=tuple(self.staying()),
            left_out={path: kind for path, kind in self.left_out.items() if path not in (*self._taken, *self.datasets)},
        )

    def _full(self, path: str) -> str:
        return os.path.join(self._root, path)

    def _list(self, path: str) -> Any:
        def skip(_: str, entry: os.DirEntry[str]) -> bool:
            return entry.name in (".git", "__pycache__") or (entry.is_dir() and is_environment(entry.path))

        full = self._full(path)
        return list_folder(full, skip) if os.path.isdir(full) else stamp_of(os.stat(full))


def _holds_keys(content: bytes) -> bool:
    from monkey.spec.private_files import keys_in

    return bool(keys_in(content))


def _is_within(path: str, others: Iterable[str]) -> bool:
    names = path.split("/")
    return any("/".join(names[:count]) in others for count in range(1, len(names) + 1))


def _remove(listing: Any, path: str) -> None:
    *folders, name = path.split("/")
    for folder in folders:
        listing = listing.get(folder, {})
    listing.pop(name, None)
