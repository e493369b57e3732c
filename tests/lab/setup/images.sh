#!/bin/bash
# Builds images from this machine's own files, so that no registry is needed. Usage: images.sh SCRATCH OUT
# The archives load into Docker, Podman and containerd alike.
set -euo pipefail
OUT=$2
mkdir -p "$1" "$OUT"
cd "$1"

pack() {  # the folder, which names the image; its command as JSON
  tar -C "$1" -cf layer.tar .
  cat > config.json <<END
{"architecture": "$(dpkg --print-architecture)", "os": "linux",
 "config": {"Env": ["PATH=/usr/local/bin:/usr/bin"], "Cmd": $2},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum < layer.tar | cut -c1-64)"]},
 "history": [{"created_by": "images.sh"}]}
END
  echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"localhost/$1:lab\"], \"Layers\": [\"layer.tar\"]}]" > manifest.json
  tar -cf "$OUT/$1.tar" manifest.json config.json layer.tar
}

mkdir -p python/{usr/bin,usr/lib,etc,root,tmp}
chmod 1777 python/tmp
ln -s usr/bin python/bin
echo 'root:x:0:0::/root:/bin/sh' > python/etc/passwd
cp /bin/busybox /usr/bin/python3.11 python/usr/bin/
for applet in $(/bin/busybox --list | grep -vx busybox); do ln -s busybox "python/usr/bin/$applet"; done
ln -s python3.11 python/usr/bin/python3
ln -s python3.11 python/usr/bin/python
tar -C /usr/lib --exclude={test,ensurepip,'config-3.11*'} -chf - python3.11 | tar -C python/usr/lib -xf -
ldd /usr/bin/python3.11 /usr/lib/python3.11/lib-dynload/*.so | grep -oP '\s\K/\S+(?= \()' | sort -u |
  xargs cp -L --parents -t python
pack python '["python"]'

# Kubernetes holds each pod's namespaces open with an image that does nothing.
mkdir pause
cp /bin/busybox pause/sleep
pack pause '["/sleep", "2147483647"]'
