#!/bin/bash
# PID 1 of a machine, in new namespaces. Usage: boot.sh ROOT HOSTNAME
set -euo pipefail
mount --rbind "$1" "$1"
cd "$1"
hostname "$2"

mount -t proc proc proc
mount -t sysfs sysfs sys
mount --rbind /sys/fs/cgroup sys/fs/cgroup  # rootless Podman uses none, but expects to see them
! mountpoint -q sys/fs/cgroup/unified || umount sys/fs/cgroup/unified  # crun refuses v1 and v2 side by side
mount -t tmpfs tmpfs tmp
mount -t tmpfs -o mode=755 tmpfs run
mount -t tmpfs -o mode=755 tmpfs dev
mkdir dev/{pts,shm,net} run/{proc,old,sshd}
cp -a /dev/{null,zero,full,random,urandom,tty,fd,stdin,stdout,stderr} dev/
mknod -m 666 dev/net/tun c 10 200
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
mount -t tmpfs tmpfs dev/shm

# Every boot has its own id. A rootless container may mount /proc only if an uncovered one exists, hence the second.
cat /proc/sys/kernel/random/uuid > run/boot_id
mount --bind run/boot_id proc/sys/kernel/random/boot_id
mount -t proc proc run/proc

pivot_root . run/old
hash -r
umount --lazy /run/old
mount --make-rshared /

echo ready
exec tini -- sleep infinity > /dev/null 2>&1
