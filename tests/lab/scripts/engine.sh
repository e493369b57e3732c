#!/bin/bash
# Runs a container engine in a new cgroup namespace, where it sees only the cgroups that the box gave it.
# Usage: engine.sh COMMAND...
set -euo pipefail

# Engines rewrite these settings, which belong to the whole computer. They get stand-ins.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp -p /run)
  echo "${setting#*=}" > "$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done

umount --lazy /sys/fs/cgroup
cd /sys/fs/cgroup
if [ "$CGROUP_VERSION" = 2 ]; then
  mount -t cgroup2 cgroup2 "$PWD"
  cd "$PWD"
  mkdir -p engine  # a cgroup that hands controllers down may hold no process itself
  echo $$ > engine/cgroup.procs
  sed 's/[^ ]\+/+&/g' cgroup.controllers > cgroup.subtree_control
else
  mount -t tmpfs -o mode=755 tmpfs "$PWD"
  cd "$PWD"
  for controllers in $(cut -d: -f2 /proc/self/cgroup); do
    mkdir "${controllers#name=}"
    mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "${controllers#name=}"
  done
fi
cd /
exec "$@"
