"""Looks for a Python that the agent can run on, where `python3` is too old or missing."""

import contextlib
import re
import shlex

from monkey.providers.errors import Trouble
from monkey.providers.transport.connection import Transport, ask_shell

SEARCHED = "no newer one was found as python3.N, in a login shell, in a usual place or as a module"
_MARKER = "monkey-python"
_TIMEOUT = 120  # a cluster may take long to list its modules

# Each candidate runs this. A module's Python may start only with the module's LD_LIBRARY_PATH. It then gets a script at
# the site that sets just that, so that jobs do not find the module loaded.
_PROBE = f"""
import os, sys
assert sys.version_info >= (3, 8)
import hashlib, shlex, subprocess, zlib
found, site, usual = sys.executable, os.path.expanduser(sys.argv[1]), sys.argv[2]
plain = dict(os.environ, LD_LIBRARY_PATH=usual)
if subprocess.call([found, "-I", "-S", "-c", "import hashlib, zlib"], env=plain, stdout=subprocess.DEVNULL):
    libraries = shlex.quote(os.environ["LD_LIBRARY_PATH"])
    text = os.fsencode('#!/bin/sh\\nLD_LIBRARY_PATH=%s exec %s "$@"\\n' % (libraries, shlex.quote(found)))
    found = os.path.abspath("%s/python-%s" % (site, hashlib.sha256(text).hexdigest()[:8]))
    os.makedirs(site, 0o700, True)
    draft = "%s.%d" % (found, os.getpid())
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o700), "wb") as file: file.write(text)
    os.rename(draft, found)
os.write(1, os.fsencode("\\n{_MARKER} %s\\n" % found))
"""
_FUNCTIONS = """
try() { "$1" -I -S -c "$MONKEY_PROBE" "$MONKEY_SITE" "$MONKEY_LIBRARIES" 2>/dev/null; }
try_names() {
  try python3 && return
  for n in 19 18 17 16 15 14 13 12 11 10 9 8; do try python3.$n && return; done
  try python
}
"""
# This part runs in a login shell, which has the `module` function.
_MODULES = """
if ! command -v module >/dev/null; then
  for f in /etc/profile.d/*modules*.sh /etc/profile.d/*lmod*.sh; do [ -r "$f" ] && . "$f"; done
fi
(eval "$MONKEY_BEFORE"; try_names) && exit
command -v module >/dev/null || exit
listed=$(module -t avail 2>&1 | sed 's/[ (<].*//' | grep -iE '^([a-z]+/)?(cray-)?(python|anaconda|miniconda|miniforge)3?(/|$)')
for name in $(echo "$listed" | sed 's,/[0-9].*,,; s,/$,,' | sort -fru) $(echo "$listed" | grep '/[0-9]' | sort -fVr); do
  (module load "$name"; try python3) && exit
done
exit 1
"""  # noqa: E501
_PLACES = """
for each in /opt/rh/rh-python3*/root/usr/bin ~/*conda*/bin ~/*forge*/bin /opt/*conda*/bin ~/.pyenv/versions/3*/bin \
    ~/.local/share/uv/python/*/bin; do
  try "$each/python3" && exit
done
"""


def script(transport: Transport) -> str:
    """For `sh -s`. It prints the path of what it finds after a marker."""
    modules = "\n".join(line for line in transport.before if re.match(r"\s*(module|ml)\s", line))
    variables = {"MONKEY_PROBE": _PROBE, "MONKEY_SITE": transport.site, "MONKEY_BEFORE": modules}
    exports = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
    return (
        f'{{ export {exports} MONKEY_LIBRARIES="$LD_LIBRARY_PATH"\n{_FUNCTIONS}\ntry_names && exit\n'
        f'"$(command -v bash || echo sh)" -lc {shlex.quote(_FUNCTIONS + _MODULES)} && exit\n{_PLACES}\n'
        "exit 1; } </dev/null 2>/dev/null\n"
    )


def search(transport: Transport) -> str | None:
    """The path of one, on that machine. It blocks."""
    with contextlib.suppress(Trouble):
        return ask_shell(transport, script(transport), _MARKER, _TIMEOUT)
    return None
