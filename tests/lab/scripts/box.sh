#!/bin/bash
# PID 1 of a box: when stdin closes it exits, and the kernel ends everything else inside. Usage: box.sh FOLDER
set -euo pipefail
cd "$1"

ip link set lo up
ip link add br0 address 02:00:00:00:00:01 type bridge
ip address add 10.79.0.1/24 dev br0
ip link set br0 up

mount -t tmpfs -o mode=755 tmpfs /run
mount -t tmpfs tmpfs /dev/shm
for path in /etc /usr/local/bin; do
  mkdir -p "upper$path" "work$path"
  mount -t overlay -o "lowerdir=$path,upperdir=$1/upper$path,workdir=$1/work$path" overlay $path
done
rm -f /etc/hosts /etc/resolv.conf
printf '127.0.0.1 localhost\n10.79.0.1 %s\n' "$HOSTNAME" > /etc/hosts
echo 'nameserver 127.0.0.1' > /etc/resolv.conf  # nothing listens, so a look-up fails at once

echo ready
exec tini -- cat > /dev/null
