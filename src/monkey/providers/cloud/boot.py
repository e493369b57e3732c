"""The script that a new machine runs as root. It holds nothing secret, since any process there can read it."""

import base64
import gzip
import json
import shlex
from importlib.resources import files

from monkey.providers.cloud import install
from monkey.providers.cloud.instances.store import Entry
from monkey.spec.providers.provider import ProviderSpec

USER = "monkey"
SITE = f"/home/{USER}/.monkey-site"
_LEAST_TIMEOUT = 10  # the core sends a heartbeat every two seconds

# It runs at every boot, and every step may be cut short by a reboot. The watchdog comes first, so that a machine ends
# whatever fails after it. The login comes last, so that the core finds the machine ready, or finds why it is not.
_SCRIPT = """\
#!/bin/sh
PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
umask 022
mkdir -p /var/lib/monkey /var/lib/cloud/scripts/per-boot
again=/var/lib/cloud/scripts/per-boot/monkey.sh
[ -e $again ] || {{ cp "$0" $again.new && chmod +x $again.new && sync && mv $again.new $again; }}
cd /var/lib/monkey || exec poweroff
exec 9> boot.lock
flock -n 9 || exit 0

# Whole or absent, and never written twice: a later boot may find the disk full.
place() {{ [ -s "$1" ] || {{ cat > "$1.new" && sync "$1.new" && mv "$1.new" "$1"; }}; }}
unpack() {{ echo "$2" | base64 -d | gunzip | place "$1"; }}
unpack watchdog.py {watchdog}
unpack install.sh {install}
printf %s {settings} | place settings.json

watch() {{
  python=$(command -v python3) || return 1
  line="$python -I /var/lib/monkey/watchdog.py /var/lib/monkey/settings.json"
  if [ -d /run/systemd/system ]; then
    printf '%s\\n' '[Unit]' StartLimitIntervalSec=0 '[Service]' "ExecStart=$line" Restart=always RestartSec=2 \\
      OOMScoreAdjust=-1000 '[Install]' WantedBy=multi-user.target | place /etc/systemd/system/monkey-watchdog.service
    systemctl enable --quiet monkey-watchdog
    systemctl start --no-block monkey-watchdog
  else
    setsid flock -n watchdog.lock $line >> /var/log/monkey-watchdog.log 2>&1 < /dev/null 9>&- &
  fi
}}
watch

id {user} > /dev/null 2>&1 || useradd --create-home --home-dir /home/{user} --shell /bin/bash --password '*' {user}
[ ! -d /etc/sudoers.d ] || echo '{user} ALL=(ALL) NOPASSWD:ALL' | place /etc/sudoers.d/monkey
if [ -d /run/systemd/system ]; then
  loginctl enable-linger {user}  # or its shared memory may be cleared once the core has hung up
  systemctl disable --now apt-daily-upgrade.timer  # which would replace NVIDIA's libraries under a job
fi 2> /dev/null
if [ ! -e booted ]; then
  sh install.sh > /var/log/monkey-install.log 2>&1 < /dev/null 9>&-
  status=$?
  cat /var/log/monkey-install.log
  # Killed by a signal, or failing as the machine goes down, it gets another try at the next boot.
  if [ $status -gt 128 ] || [ "$(systemctl is-system-running 2> /dev/null)" = stopping ]; then exit 0; fi
  [ $status = 0 ] || {{ echo "status $status"; grep . /var/log/monkey-install.log; }} | tail -n 1 > failure
fi
watch || exec poweroff

mkdir -p /home/{user}/.ssh
echo {key} | place /home/{user}/.ssh/authorized_keys
chown -R {user}: /home/{user}/.ssh
restorecon -R /home/{user}/.ssh 2> /dev/null
touch booted
sync
"""

# A cluster's own commands. The last line printed is the reason if one fails.
_SETUP = """\
(
{installing}
) || exit
for line in {commands}; do
  runuser -l {user} -c "{place}; $line" > /var/log/monkey-setup.log 2>&1
  status=$?
  cat /var/log/monkey-setup.log
  [ $status = 0 ] && continue
  said=$(grep . /var/log/monkey-setup.log | tail -n 1 | cut -c -200)
  printf '\\n`%.200s` gave status %s%s\\n' "$(echo "$line" | head -n 1)" $status "${{said:+: $said}}"
  exit 1
done
"""

# A container is over when its watchdog exits. The folder is the one in which the agent looks for the watchdog's state.
_CONTAINER_SCRIPT = """\
#!/bin/sh
set -e
mkdir -p watchdog
cd watchdog
echo {watchdog} | base64 -d | gunzip > watchdog.py
printf %s {settings} > settings.json
{outcome}
exec python3 -I watchdog.py "$PWD/settings.json"
"""
_NO_ROOT = "echo 'a container has no root to do that with; put it in its image' > failure"


def container_script(entry: Entry, notice: tuple[str, str] | None, boot_timeout: float) -> str:
    settings = _settings(entry, notice, boot_timeout) | {"site": "..", "container": True}
    wants_root = entry.request.install or (entry.member and entry.member.setup)
    return _CONTAINER_SCRIPT.format(
        watchdog=_watchdog(),
        settings=shlex.quote(json.dumps(settings)),
        outcome=_NO_ROOT if wants_root else "touch booted",
    )


def _settings(entry: Entry, notice: tuple[str, str] | None, boot_timeout: float) -> dict[str, object]:
    return {
        "name": entry.name,
        "site": SITE,
        "notice": notice,
        "boot_timeout": boot_timeout,
        "idle_timeout": timeout(entry),
    }


def _watchdog() -> str:
    return _packed(files("monkey.agent.cloud").joinpath("watchdog.py").read_text())


def script(entry: Entry, public_key: str, notice: tuple[str, str] | None, boot_timeout: float) -> str:
    return _SCRIPT.format(
        watchdog=_watchdog(),
        install=_packed(_with_setup(install.script(entry.request.install), entry)),
        settings=shlex.quote(json.dumps(_settings(entry, notice, boot_timeout))),
        user=USER,
        key=shlex.quote(public_key),
    )


def _with_setup(installing: str, entry: Entry) -> str:
    if not (entry.member and entry.member.setup):
        return installing
    member = entry.member
    place = (
        f"export MONKEY_CLUSTER={member.cluster} MONKEY_CLUSTER_ROLE={member.role} MONKEY_CLUSTER_INDEX={member.index}"
    )
    return _SETUP.format(installing=installing, commands=shlex.join(member.setup), user=USER, place=place)


def time_allowed(spec: ProviderSpec) -> float:
    return float(spec.options.get("boot_timeout", 1200))


def timeout(entry: Entry) -> float:
    """How long the machine waits, with no job and no word from the core, before it ends itself."""
    return max(_LEAST_TIMEOUT, entry.idle_timeout)


def _packed(text: str) -> str:
    """EC2 takes 16 KB in all."""
    return base64.b64encode(gzip.compress(text.encode(), mtime=0)).decode()
