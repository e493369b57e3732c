"""What a job gets of a project beyond the files that git would list, and what stays behind."""

import os
from collections import defaultdict
from collections.abc import Collection, Container, Mapping

from monkey.agent.folder import parents
from monkey.agent.folder.output_names import is_for_outputs
from monkey.agent.storage.listing import Listing, Stamp, insert, is_environment, list_folder, stamp_of
from monkey.client.project import ignored
from monkey.client.project.code import CodeListing, find
from monkey.client.project.keys import Keys, has_secret, is_dotenv
from monkey.client.project.private_files import ENV, NAMED, SETTINGS, PrivateFiles
from monkey.client.reporter import Reporter, some
from monkey.common.answers import Answers
from monkey.common.errors import UsageError
from monkey.common.home import Home
from monkey.spec.job.submission import Extras

_LARGEST_NAMED = 256 << 20  # A named file is copied for each job up to here, since the job may write to it.
_MOST_RECORDED = 200


class Contents:
    """Sorts what git ignores, and takes keys out. It adds to `code.listing` what is sent as code."""

    def __init__(self, home: Home, root: str, code: CodeListing, named: Collection[str]) -> None:
        """`named` is what `code` in job.yml and --include name, which is taken as it is."""
        self._root = root
        self._code = code
        self.named = named
        self._keys = Keys(home, root)
        self.answers = Answers(home, root)
        self.private = PrivateFiles(root, self.answers)
        self.datasets: list[str] = []
        self.builds: Listing = {}
        self.beside: dict[
            str, Stamp | Listing | None
        ] = {}  # inputs above the project: a listing, or None for one that is not sent
        self.left_out: dict[str, str] = {}
        self.keys: list[str] = []  # that were to be sent, and are not
        self.notes: list[str] = []
        self._taken: list[str] = []
        self._built: list[str] = []
        self._folders: list[str] = []

    def sort(self, mentions: Mapping[str, bool], reporter: Reporter, *, large_as_data: bool = True) -> None:
        """`mentions` are the paths that the command names, and whether it only writes to each."""
        kinds: defaultdict[str, list[str]] = defaultdict(list)
        for path in sorted(self._code.ignored):
            kinds[self._kind(path, is_written=mentions.get(path, False))].append(path)
        for path in kinds["env"]:
            self._carry_env(path)
        kinds["data"] += self._carry_settings(kinds["settings"])
        self._built = [
            *kinds["build"],
            *(each for path in kinds["cache"] for each in ignored.built_in(self._root, path)),
        ]
        for path in self._built:
            insert(self.builds, path, self._list(path))
        self._keys.take_out(self.builds)
        read = [path for path, is_written in mentions.items() if not is_written]
        wanted = {path for path in read if self._is_wanted(path, kinds)}
        unnamed = [path for path in kinds["data"] if not _is_within(path, wanted)]
        agreed = kinds["data"] if unnamed and self._may_send(unnamed, reporter) else []
        for path in sorted({*agreed, *wanted}):
            if not _is_within(os.path.dirname(path), {*self.datasets, *self._taken}):
                self._send(path, is_named=path in wanted, large_as_data=large_as_data)
        self._leave_the_rest(kinds, read)
        self._folders += [path for path in mentions if mentions[path] and self._is_ignored_folder(path)]
        self._sort_beside(mentions)
        self.take_keys_out(self._code.listing)
        for path in filter(self._keys.is_pasted_into, set(self.keys).intersection(read)):
            raise UsageError(
                f"{path} has a key in it, and code is stored and sent. Take the key out and pass it with "
                f"--secret, or add --include {path} to send the file as it is."
            )

    def _kind(self, path: str, *, is_written: bool) -> str:
        is_file = os.path.isfile(self._full(path))
        if is_file and is_dotenv(os.path.basename(path)):
            return "env"
        if self._code.is_home:
            return "home"
        if is_file and is_written:
            return "output"
        return ignored.kind_of(self._root, path, self._code.ignored_in_parts)

    def _is_wanted(self, path: str, kinds: Mapping[str, list[str]]) -> bool:
        """A command's words are no reason to send a whole folder of earlier results, or of a home's settings."""
        if not _is_within(path, self._code.ignored) or _is_within(path, [*kinds["env"], *self._code.environments]):
            return False
        if os.path.isfile(full := self._full(path)):
            return not (_is_within(path, self._built) and path.endswith(".so"))
        if not os.path.isdir(full) or is_environment(full) or (self._code.is_home and "/." in f"/{path}"):
            return False
        return path not in (*kinds["output"], *kinds["cache"], *kinds["home"])

    def _may_send(self, data: list[str], reporter: Reporter) -> bool:
        question = f"Git ignores {some(data)}, which may be data. Send what it ignores with this project's jobs?"
        if (answer := self.answers.ask("data", question, reporter)) is None:
            self.notes.append(
                f"Left out, since git ignores it: {some(data)}. If jobs need it, run `monkey answers data yes`; "
                "if not, `monkey answers data no`."
            )
        return bool(answer)

    def _send(self, path: str, *, is_named: bool, large_as_data: bool) -> None:
        full = self._full(path)
        is_file = os.path.isfile(full)
        below = [each for each, topic in self.private.topics.items() if _is_within(each, [path]) and topic != ENV]
        if is_file and is_named and not below and self._holds_keys(path) and not self._is_key(path):
            self.private.add(path, NAMED if ignored.kind_of(self._root, path) == "settings" else ENV)
        elif os.stat(full).st_size > _LARGEST_NAMED if is_file and is_named else ignored.is_dataset(full):
            if large_as_data:
                self.datasets.append(path)
                _remove(self._code.listing, path)
                for each in below:
                    self.private.remove(each)
        else:
            self._taken.append(path)
            insert(self._code.listing, path, self._list(path))
            for each in below:
                if self._holds_keys(each):
                    _remove(self._code.listing, each)
                    self.private.topics[each] = NAMED
                else:
                    self.private.remove(each)

    def _leave_the_rest(self, kinds: Mapping[str, list[str]], read: list[str]) -> None:
        sent = {*self.datasets, *self._taken, *self.private.topics}
        for kind in ("data", "output", "cache", "build", "home"):
            for path in [path for path in kinds[kind] if path not in sent][:_MOST_RECORDED]:
                is_emptied = kind in ("data", "output") and os.path.isdir(self._full(path))
                self.left_out[path] = "ignored" if kind == "cache" or (kind == "output" and not is_emptied) else kind
                self._folders += ignored.lasting_folders(self._root, path, kind) if is_emptied else []
        filled = [path for path in read if self.left_out.get(path) == "output" and os.listdir(self._full(path))]
        for path in self.answers.untold(filled):
            self.notes.append(
                f"Jobs get {path} empty, since it looks like results. If it is an input, add --include {path}."
            )

    def _is_ignored_folder(self, path: str) -> bool:
        return _is_within(path, self._code.ignored) and os.path.isdir(self._full(path))

    def _sort_beside(self, mentions: Mapping[str, bool]) -> None:
        """The folders above a job's project are its own, so it has there only what is put there."""
        self._folders += [] if self._code.is_home else ignored.output_folders_beside(self._root)
        for path, is_written in mentions.items():
            if 0 < path.split("/").count("..") <= parents.LEVELS and not path.endswith(".."):
                is_folder = os.path.isdir(full := self._full(path))
                if is_written or (is_folder and is_for_outputs(os.path.basename(path))):
                    self._folders.append(path if is_folder else os.path.dirname(path))
                elif is_environment(full) or is_environment(f"{full}/../.."):
                    continue
                elif any(name[0] == "." for name in path.split("/")[: None if is_folder else -1] if name != ".."):
                    self.beside[path], self.left_out[path] = None, "key"  # such as ../.aws, for a project in a home
                elif ignored.is_dataset(full):
                    self.beside[path], self.left_out[path] = None, "beside"
                else:
                    self.beside[path] = self._list(path)

    def take_keys_out(self, listing: Listing) -> None:
        for path in self._keys.take_out(listing):
            if path in self.named:
                insert(listing, path, self._list(path))
            elif not (self._travels_as_env(path) and self._carry_env(path)):
                self.keys.append(path)
                self.left_out[path] = "key"
        self._keys.remember()

    def _travels_as_env(self, path: str) -> bool:
        """The job needs source that has a key in it. A notebook may be its result, which a private file never is."""
        if self._keys.is_pasted_into(path):
            return not path.endswith(".ipynb") and self.private.have_room_for([path])
        return self._keys.is_env(path)

    def _carry_env(self, path: str) -> bool:
        if not (is_carried := self.private.add(path, ENV)):
            self.left_out[path] = "key"
        return is_carried

    def _carry_settings(self, paths: list[str]) -> list[str]:
        """Each folder's go whole or not at all. Returns those for which there is no room."""
        groups: defaultdict[tuple[bool, int, str], list[str]] = defaultdict(list)
        for path in paths:
            folder = path if os.path.isdir(self._full(path)) else os.path.dirname(path)
            groups[path.endswith(".json"), path.count("/"), folder].append(path)
        too_many = []
        for _, group in sorted(groups.items()):
            found = [each for path in group for each in ignored.settings_in(self._root, path)]
            if not self.private.have_room_for(found):
                too_many += group
                continue
            for path in found:
                if not self._is_key(path):
                    self.private.add(path, SETTINGS)
                elif self._keys.is_env(path):
                    self._carry_env(path)
                else:
                    self.left_out[path] = "key"
        return too_many

    def _is_key(self, path: str) -> bool:
        folder, name = os.path.split(path)
        found = self._keys.take_out({name: stamp_of(os.stat(self._full(path)))}, f"{folder or '.'}/")
        return bool(found) and not self._keys.is_pasted_into(path)

    def _holds_keys(self, path: str) -> bool:
        return has_secret(self.private.read(path) or b"")

    def sent_though_ignored(self) -> list[str]:
        return [*self._taken, *self.private.topics, *self.datasets, *self._built]

    def extras(self) -> Extras:
        folders = [path for path in dict.fromkeys(self._folders) if not path.endswith("..")]
        named = [path for path, topic in self.private.topics.items() if topic == NAMED]
        return Extras(
            folders=tuple(path for path in folders[:_MOST_RECORDED] if not _is_within(path, self.datasets)),
            taken=tuple(dict.fromkeys([*self._taken, *named, *self.beside])),
            private_files=dict(self.private.topics),
            staying=tuple(self.private.staying()),
            left_out=self.left_out,
        )

    def _full(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._root, path))

    def _list(self, path: str) -> Stamp | Listing:
        def skip(_: str, entry: os.DirEntry[str]) -> bool:
            return entry.name in (".git", "__pycache__") or (entry.is_dir() and is_environment(entry.path))

        full = self._full(path)
        return list_folder(full, skip) if os.path.isdir(full) else stamp_of(os.stat(full))


def _is_within(path: str, others: Container[str]) -> bool:
    names = path.split("/")
    return any("/".join(names[:count]) in others for count in range(1, len(names) + 1))


def _remove(listing: Listing, path: str) -> None:
    folder, name = os.path.split(path)
    if isinstance(found := find(listing, folder or "."), dict):
        found.pop(name, None)
