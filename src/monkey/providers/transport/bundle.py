"""The agent as one small zip, and the few lines that unpack and start it on a machine."""

import functools
import hashlib
import io
import os
import shlex
import zipfile
from pathlib import Path

_PACKAGE = Path(__file__).parents[2]

# Sent as source, so it must at least parse on any Python. It answers with a marker, since rc files may print first.
_LOADER = """
import os, sys
marker, base, digest, count, role = sys.argv[1:]
def say(word): os.write(1, ("\\n%s %s\\n" % (marker, word)).encode())
def fail(status, why): sys.stderr.write("\\n%s\\n" % why); sys.exit(status)
if sys.version_info < (3, 8): fail(126, "%s is Python %d.%d" % ((sys.executable,) + sys.version_info[:2]))
site = os.path.abspath(os.path.expanduser(base))
folder = os.path.join(site, "agents", digest)
def found(top): return [os.path.join(at, name) for at, _, names in os.walk(top) for name in names]
def is_whole(): return sum(path.endswith((".py", ".zip")) for path in found(folder)) >= int(count)
def look_again(path):  # as netfs.refresh does: another host may have made it since this one found it absent
    try:
        with os.scandir(os.path.dirname(path)) as entries: next(entries, None); os.link(os.path.dirname(path), path)
    except OSError: pass
def make(path, mode=0o777):
    if os.path.isdir(path): return
    make(os.path.dirname(path))
    try: os.mkdir(path, mode)
    except FileExistsError: look_again(path)
try:
    if not is_whole():
        import io, tempfile, zipfile, shutil
        make(site, 0o700)
        make(os.path.dirname(folder), 0o700)
        say("send")
        source = open(0, "rb", closefd=False)
        archive = zipfile.ZipFile(io.BytesIO(source.read(int(source.readline()))))
        draft = tempfile.mkdtemp(dir=os.path.dirname(folder))
        try:
            archive.extractall(draft)
            for path in found(draft):
                with open(path, "rb") as file: os.fsync(file.fileno())
            try: os.rename(draft, folder)
            except OSError:  # another was first, or a purge has left some of it, which jobs may be using
                look_again(folder)
                for path in [] if is_whole() else found(draft):
                    make(os.path.dirname(folder + path[len(draft):]))
                    os.replace(path, folder + path[len(draft):])
        finally:
            shutil.rmtree(draft, True)
except OSError as error:
    fail(73, "cannot write to %s: %s" % (site, error.strerror))
sys.path.insert(0, folder)
if role in ("typing", "streams"): from monkey_agent.streams.relay import main
else: from monkey_agent.server.main import main
say("ready")
main(os.path.realpath(site), role)
"""
NO_PYTHON, NO_SITE = (126, 127), (73,)  # exit statuses of the shell or the loader


@functools.cache
def _sources() -> dict[str, bytes]:
    sources = {f"monkey_agent/{path}": source for path, source in _modules(_PACKAGE / "agent", "**/*.py").items()}
    return {**sources, "monkey_agent/injob/library.zip": _library()}


def _library() -> bytes:
    """`monkey.train`, for jobs with no Monkey. Python imports from the zip, so a machine has just one file more."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as zipped:
        for pattern in ("common/__init__.py", "common/errors.py", "train/**/*.py"):
            for path, source in _modules(_PACKAGE, pattern).items():
                zipped.writestr(zipfile.ZipInfo(f"monkey/{path}"), source)  # undated, for the digest's sake
    return packed.getvalue()


def _modules(root: Path, pattern: str) -> dict[str, bytes]:
    return {str(path.relative_to(root)): path.read_bytes() for path in sorted(root.glob(pattern))}


@functools.cache
def digest() -> str:
    return hashlib.sha256(repr(_sources()).encode()).hexdigest()[:16]


def file_count() -> int:
    return len(_sources())


def archive() -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
        for name, source in _sources().items():
            zipped.writestr(name, source)
    return packed.getvalue()


def interpreter(python: str) -> str:
    """The `python` setting as a word for sh."""
    return '"$HOME"/' + shlex.quote(python[2:]) if python.startswith("~/") else shlex.quote(python)


def script(python: str, site: str, role: str, marker: str) -> bytes:
    """One command for `sh -s`, which is all that every login shell can be trusted to start."""
    # The loader travels in a variable, which keeps the agent's line in `ps` short.
    start = "import os;exec(os.environ.pop('MONKEY_LOADER'))"
    arguments = shlex.join([start, marker, site, digest(), str(file_count()), role])
    # At a lower SHLVL, a job's bash would take itself for sshd's own and read .bashrc again.
    variables = f"MONKEY_LOADER={shlex.quote(_LOADER)} SHLVL=2"
    return os.fsencode(f"export {variables}; exec {interpreter(python)} -I -S -c {arguments}\n")
