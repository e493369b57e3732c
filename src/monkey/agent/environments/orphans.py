"""Fails a job whose script leaves its work in the background of a container, which ends with the command.

The container's first process inherits that work, so nothing else could wait for it and learn its exit status.
"""

from __future__ import annotations

import os
import re

from ..folder.libraries import read_text
from ..runner import background
from ..site.member import Member

_SCRIPT = r"[\w./+-]+\.(?:sh|bash|sbatch|slurm)\b"
# It runs its arguments. In /proc/PID/stat the state and the parent follow the name, which is in brackets.
_WATCH = """trap exit TERM; read -r began _ < /proc/uptime; "$@"; code=$?; read -r now _ < /proc/uptime
for each in /proc/[0-9]*; do
  { read -r stat < $each/stat; } 2> /dev/null && [ $each != /proc/$$ ] || continue
  case ${stat##*) } in [!Z]" 1 "*) ;; *) continue;; esac
  left="the command left \\`$(tr '\\0' ' ' < $each/cmdline)\\` running"
  if [ $code = 0 ] && [ $((${now%%.*}${now#*.} - ${began%%.*}${began#*.})) -lt %d ]; then
    echo "monkey: error: $left, but a container ends with its command. End the script with \\`wait\\`." >&2; exit 1
  fi
  echo "monkey: $left, which was stopped" >&2
done
exit $code"""


def watcher(member: Member) -> list[str]:
    """The words to put before the command. There are none unless it runs a script that has an `&`."""
    here = f"{member.project}/{member.order.workdir}"
    scripts = re.findall(_SCRIPT, " ".join(member.order.command))
    scripts += [each for path in scripts for each in re.findall(_SCRIPT, read_text(os.path.join(here, path)))]
    texts = (read_text(os.path.join(here, path)) for path in scripts)
    if all(background.in_a_container(text) == text for text in texts):
        return []
    return ["sh", "-c", _WATCH % (background.AT_ONCE * 100), "sh"]
