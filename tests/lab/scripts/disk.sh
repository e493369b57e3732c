#!/bin/bash
# Lays out a machine's disk in FOLDER/root: this computer's /usr and /etc, copied on write, and nothing else of it.
# Usage: disk.sh FOLDER
set -euo pipefail
mkdir -p "$1"/{upper,work}/{usr,etc} "$1"/root/{usr,etc,dev,home,opt,proc,root,run,sys,tmp,var/{lib,log,tmp}}
cd "$1/root"
chmod 1777 var/tmp
ln -s ../run var/run
cp -P /bin /sbin /lib* .
for path in usr etc; do
  # volatile: otherwise unmounting waits for the whole of the real disk to be synced.
  mount -t overlay -o "volatile,lowerdir=/$path,upperdir=$1/upper/$path,workdir=$1/work/$path" overlay $path
done

# A bare machine, whatever is installed here: no installer, Python package, container engine or GPU.
for path in usr/local usr/lib/python3/dist-packages; do
  mkdir -p "$1/own/$path" $path
  mount --bind "$1/own/$path" $path
done
mkdir usr/local/bin
rm -rf usr/bin/{pip,pip3*,uv,uvx,conda,mamba,micromamba,docker,podman,nvidia-smi} \
  usr/lib/python3*/ensurepip usr/share/python-wheels \
  etc/{pip.conf,xdg/pip,uv,conda,docker,profile.d/*,machine-id,hostname,hosts,resolv.conf}
tr -d - < /proc/sys/kernel/random/uuid > etc/machine-id
cp /etc/resolv.conf etc/
