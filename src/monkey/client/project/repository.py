"""Makes the small `.git` that a job gets: enough for `rev-parse`, `describe`, `status` and `diff`, with no history.

It holds the commit, its trees, and the committed version of each changed file. Empty commits stand in for the history,
through a replacement of the commit, so that `describe` and `rev-list --count` count as they do in the project.
Unchanged files are marked `skip-worktree`, so git needs none of their contents.
"""

import hashlib
import os
import re
import struct
import tempfile
import zlib
from collections.abc import Collection

from monkey.agent import files
from monkey.agent.storage.listing import list_folder
from monkey.agent.storage.snapshot import take_snapshot
from monkey.agent.storage.store import Writer
from monkey.client.project import git
from monkey.client.project.keys import has_pasted_key, is_key

_TYPES = {"commit": 1, "tree": 2, "blob": 3, "tag": 4}
_MOST_COMMITS = 5000  # Past this the repository is shallow, as a clone in CI is.
_LARGEST_BLOB = 1 << 20
_NOBODY = "Monkey <> {} +0000"
# As plain git, W&B and MLflow, setuptools-scm and hatch, and versioneer ask.
_DESCRIBES = ("", "--tags", "--tags --match=*[0-9]*", "--tags --match=v[0-9]*")


def store(writer: Writer, folder: str, status: git.Status, sent: Collection[str], excluded: list[str]) -> str:
    """`sent` are the changed files that the job gets, and `excluded` the paths that must not show as untracked."""
    with tempfile.TemporaryDirectory(prefix="monkey-git-") as scratch:
        _Repository(folder, status, f"{scratch}/.git").write(sent, excluded)
        return take_snapshot(writer, f"{scratch}/.git", list_folder(f"{scratch}/.git"), {}).ref


def without_credentials(url: str) -> str:
    return re.sub(r"(?<=://)(?!git@).*@|[?#].*", "", url)


class _Repository:
    def __init__(self, source: str, status: git.Status, path: str) -> None:
        self._source = source
        self._status = status
        self._path = path
        self._hash = "sha256" if len(status.commit or "") == 64 else "sha1"
        self._objects: dict[str, tuple[str, bytes]] = {}
        self._refs: dict[str, str] = {}

    def write(self, sent: Collection[str], excluded: list[str]) -> None:
        status = self._status
        for name in ("objects/pack", "refs", "info"):
            os.makedirs(f"{self._path}/{name}")
        self._put("HEAD", f"ref: refs/heads/{status.branch}\n" if status.branch else f"{status.commit}\n")
        self._put("config", self._config())
        self._put("info/exclude", "".join("/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path) + "\n" for path in excluded))
        if not status.commit:
            return
        tree, entries = self._add_trees(status.commit)
        self._add_history(status.commit, tree)
        self._add_changed({path: entries[path] for path in status.changed if path in entries}, sent)
        self._put("packed-refs", "".join(f"{digest} {name}\n" for name, digest in self._refs.items()))
        self._git("index-pack", "--stdin", given=self._pack())
        empty = self._add("blob", b"")
        entries |= {path: ("100644", empty) for path in status.changed if path not in entries}
        listed = "".join(f"{mode} {digest}\t{path}\0" for path, (mode, digest) in entries.items())
        self._git("update-index", "-z", "--index-info", given=os.fsencode(listed))
        unchanged = "".join(f"{path}\0" for path in entries.keys() - status.changed)
        self._git("update-index", "-z", "--skip-worktree", "--stdin", given=os.fsencode(unchanged))

    def _config(self) -> str:
        text = f"[core]\n\trepositoryformatversion = {int(self._hash != 'sha1')}\n[gc]\n\tauto = 0\n"
        text += "[extensions]\n\tobjectformat = sha256\n" * (self._hash != "sha1")
        if url := os.fsdecode(self._ask("config", "remote.origin.url", may_fail=True)).strip():
            text += '[remote "origin"]\n\turl = "{}"\n'.format(re.sub(r'["\\]', r"\\\g<0>", without_credentials(url)))
        return text

    def _add_trees(self, commit: str) -> tuple[str, dict[str, tuple[str, str]]]:
        """The tree of this folder, which may lie below the top, and each file's mode and digest."""
        entries, trees = {}, []
        for line in filter(None, os.fsdecode(self._ask("ls-tree", "-r", "-t", "-z", commit)).split("\0")):
            facts, _, path = line.partition("\t")
            mode, kind, digest = facts.split()
            if kind != "tree":
                entries[path] = (mode, digest)
            elif not path.startswith(("./", "../")):
                trees.append(digest)
        top = self._copy([commit, *[f"{commit}:./"] * bool(entries), *trees])
        return top[1] if entries else self._add("tree", b""), entries

    def _add_history(self, commit: str, tree: str) -> None:
        tags = self._nearest_tags(commit)
        most = max([_MOST_COMMITS, *(distance + 1 for distance, _ in tags.values())])
        count = int(self._ask("rev-list", "--count", f"--max-count={most + 1}", commit))
        line: list[str] = []
        empty = self._add("tree", b"")
        for _ in range(min(count, most) - 1):
            parent = f"parent {line[-1]}\n" if line else ""
            person = _NOBODY.format(0)
            text = f"tree {empty}\n{parent}author {person}\ncommitter {person}\n\nA job gets no history.\n"
            line.append(self._add("commit", text.encode()))
        if count > most:
            self._put("shallow", f"{line[0]}\n")
        headers, _, message = self._objects[commit][1].partition(b"\n\n")
        people = re.findall(rb"(?m)^(?:author|committer|encoding) .*\n", headers + b"\n")
        start = f"tree {tree}\n" + (f"parent {line[-1]}\n" if line else "")
        if (replacement := self._add("commit", b"".join([start.encode(), *people, b"\n", message]))) != commit:
            self._refs[f"refs/replace/{commit}"] = replacement
        if self._status.branch:
            self._refs[f"refs/heads/{self._status.branch}"] = commit
        line = [commit, *reversed(line)]
        for order, (name, (distance, is_annotated)) in enumerate(tags.items()):
            target = line[min(distance, len(line) - 1)]
            text = f"object {target}\ntype commit\ntag {name}\ntagger {_NOBODY.format(len(tags) - order)}\n\n{name}\n"
            self._refs[f"refs/tags/{name}"] = self._add("tag", os.fsencode(text)) if is_annotated else target

    def _nearest_tags(self, commit: str) -> dict[str, tuple[int, bool]]:
        """Each one's distance, and whether it is annotated."""
        listed = os.fsdecode(self._ask("for-each-ref", "--format=%(refname:strip=2) %(objecttype)", "refs/tags"))
        kinds = dict(line.split() for line in listed.splitlines())
        tags = {}
        for options in _DESCRIBES if kinds else ():
            if described := os.fsdecode(
                self._ask("describe", "--long", *options.split(), commit, may_fail=True)
            ).strip():
                name, distance, _ = described.rsplit("-", 2)
                tags[name] = (int(distance), kinds.get(name) == "tag")
        return tags

    def _add_changed(self, entries: dict[str, tuple[str, str]], sent: Collection[str]) -> None:
        """What must not or cannot be sent reads as empty, so that `git diff` still works."""
        digests = {path: digest for path, (mode, digest) in entries.items() if mode != "160000"}
        asked = "".join(f"{digest}\n" for path, digest in digests.items() if path in sent).encode()
        sizes = self._ask("cat-file", "--batch-check", given=asked).decode().splitlines() if asked else []
        self._copy(
            [words[0] for words in map(str.split, sizes) if words[1] == "blob" and int(words[2]) < _LARGEST_BLOB]
        )
        empty = self._add("blob", b"")
        for path, digest in digests.items():
            if digest in self._objects and self._has_lost_a_key(path, self._objects[digest][1]):
                del self._objects[digest]
        self._refs |= {f"refs/replace/{digest}": empty for digest in digests.values() if digest not in self._objects}

    def _has_lost_a_key(self, path: str, committed: bytes) -> bool:
        from monkey.spec.job.private_files import keys_in

        if has_pasted_key(committed):
            return True
        if not (keys := keys_in(committed)) or not os.path.isfile(full := f"{self._source}/{path}"):
            return bool(keys) or is_key(committed)
        with open(full, "rb") as file:
            return not set(keys) <= set(keys_in(file.read(_LARGEST_BLOB)))

    def _copy(self, names: list[str]) -> list[str]:
        """Take objects from the project's repository, and return their digests."""
        data = self._ask("cat-file", "--batch", given=os.fsencode("".join(f"{n}\n" for n in names))) if names else b""
        digests, at = [], 0
        while at < len(data):
            start = data.index(b"\n", at) + 1
            digest, kind, size = data[at:start].decode().split()
            self._objects[digest] = (kind, data[start : start + int(size)])
            digests.append(digest)
            at = start + int(size) + 1
        return digests

    def _add(self, kind: str, content: bytes) -> str:
        digest = hashlib.new(self._hash, f"{kind} {len(content)}\0".encode() + content).hexdigest()
        self._objects[digest] = (kind, content)
        return digest

    def _pack(self) -> bytes:
        """One file, where loose objects would be thousands for each job to copy."""
        pack = bytearray(b"PACK" + struct.pack(">II", 2, len(self._objects)))
        for kind, content in self._objects.values():
            byte, size = _TYPES[kind] << 4 | len(content) & 15, len(content) >> 4
            while size:
                pack.append(byte | 128)
                byte, size = size & 127, size >> 7
            pack += bytes([byte]) + zlib.compress(content, 1)
        return bytes(pack) + hashlib.new(self._hash, pack).digest()

    def _put(self, name: str, text: str) -> None:
        files.write_atomically(f"{self._path}/{name}", os.fsencode(text), durable=False)

    def _ask(self, *words: str, given: bytes = b"", may_fail: bool = False) -> bytes:
        return git.run(self._source, *words, given=given, may_fail=may_fail)

    def _git(self, *words: str, given: bytes) -> None:
        plain = ["-c", "core.splitIndex=false", "-c", "core.fsmonitor=false", "-c", "core.fsync=none"]
        git.run(os.path.dirname(self._path), *plain, *words, given=given)
