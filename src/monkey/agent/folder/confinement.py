"""Keeps a command that runs as root, whom file modes do not stop, from changing data that other jobs share."""

from __future__ import annotations

import contextlib
import os
from typing import Iterator, NamedTuple

from .. import files

_CLONE_FS, _CLONE_NEWNS = 0x200, 0x20000
_MS_RDONLY, _MS_REMOUNT, _MS_BIND, _MS_REC, _MS_SLAVE = 0x1, 0x20, 0x1000, 0x4000, 0x80000
_PR_CAPBSET_DROP, _CAP_DAC_OVERRIDE, _CAPABILITIES_V3 = 24, 1, 0x20080522


class _View(NamedTuple):
    """A mount namespace and the root folder in it, as open descriptors."""

    namespace: int
    root: int

    @classmethod
    def current(cls, held: contextlib.ExitStack) -> _View:
        def hold(path: str) -> int:
            held.callback(os.close, descriptor := os.open(path, os.O_RDONLY))
            return descriptor

        return cls(hold("/proc/thread-self/ns/mnt"), hold("/"))

    def enter(self) -> None:
        """For the calling thread, and what it starts."""
        libc = files.linux_libc()
        if libc.unshare(_CLONE_FS) or libc.setns(self.namespace, _CLONE_NEWNS):
            raise PermissionError("cannot change to another mount namespace")
        os.fchdir(self.root)
        os.chroot(".")


class PrivateMounts:
    """Mounts that only the job's processes see. They end with those, so none can be left behind."""

    def __init__(self, outside: _View, inside: _View) -> None:
        self._outside = outside
        self._inside = inside

    @classmethod
    def create(cls, held: contextlib.ExitStack) -> PrivateMounts | None:
        """None where the system does not allow it, as in most containers."""
        if not (libc := files.linux_libc()):
            return None
        try:
            outside = _View.current(held)
            outside.enter()  # there must be a way back
        except OSError:
            return None
        try:
            is_private = not libc.unshare(_CLONE_NEWNS) and _mount("none", "/", flags=_MS_REC | _MS_SLAVE)
            return cls(outside, _View.current(held)) if is_private else None
        finally:
            outside.enter()

    @contextlib.contextmanager
    def visible(self) -> Iterator[None]:
        try:
            self._inside.enter()
            yield
        finally:
            self._outside.enter()

    def overlay(self, shared: str, folder: str, work: str) -> bool:
        """Show the files of `shared` in `folder`, which itself holds only what is written there."""
        with self.visible(), contextlib.ExitStack() as opened:
            options = ["metacopy=off", "redirect_dir=nofollow", "index=off"]  # each written file is whole, at its path
            for role, path in {"lowerdir": shared, "upperdir": folder, "workdir": work}.items():
                opened.callback(os.close, descriptor := os.open(path, os.O_RDONLY))
                options.append(f"{role}=/proc/self/fd/{descriptor}")  # a path may hold a comma
            # Unless it is volatile, its end syncs the whole disk. Linux has had that option since 5.10.
            return any(_mount("overlay", folder, "overlay", options=each) for each in ([*options, "volatile"], options))

    def make_read_only(self, path: str) -> bool:
        with self.visible():
            return _mount(path, path, flags=_MS_BIND) and _mount(path, path, flags=_MS_REMOUNT | _MS_BIND | _MS_RDONLY)


def _mount(source: str, target: str, kind: str = "", *, flags: int = 0, options: list[str] | None = None) -> bool:
    data = ",".join(options).encode() if options else None
    return not files.linux_libc().mount(os.fsencode(source), os.fsencode(target), kind.encode(), flags, data)


def obey_file_modes() -> None:
    """Give up root's right to write to a read-only file, for every program that this process goes on to run."""
    if libc := files.linux_libc():
        import ctypes

        libc.prctl(_PR_CAPBSET_DROP, _CAP_DAC_OVERRIDE, 0, 0, 0)
        header, sets, inheritable = (ctypes.c_uint32 * 2)(_CAPABILITIES_V3), (ctypes.c_uint32 * 6)(), 2
        if not libc.capget(header, sets):
            sets[inheritable] &= ~(1 << _CAP_DAC_OVERRIDE)
            libc.capset(header, sets)
