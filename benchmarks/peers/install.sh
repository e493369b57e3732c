#!/bin/bash
# Installs each peer in an environment of its own, at the versions in pins/. For Debian 12, as root.
# A peer that fails leaves its reason in NAME.failed, for the table, and the others go on.
set -uo pipefail
HERE=$(cd "$(dirname "$0")" && pwd)
ROOT=$HERE/../..
CACHE=$(realpath -m "${MONKEY_LAB:-/var/tmp/monkey-lab}")
PEERS=$CACHE/peers

attempt() {  # NAME COMMAND...
  local name=$1 said
  shift
  rm -f "$PEERS/$name.failed"
  said=$("$@" 2>&1) || echo "$said" | tee "$PEERS/$name.failed" >&2
}

new_environment() {
  "$ROOT/.venv/bin/python" -m venv --clear --without-pip "$PEERS/$1"
}

from_pins() {
  cmp -s "$HERE/pins/$1.txt" "$PEERS/$1/pins.txt" || {
    new_environment "$1" &&
      "$ROOT/.venv/bin/pip" --python "$PEERS/$1/bin/python" install --quiet --no-deps -r "$HERE/pins/$1.txt" &&
      cp "$HERE/pins/$1.txt" "$PEERS/$1/pins.txt"
  }
}

from_the_labs_ray() {
  "$ROOT/tests/lab/install.sh" frameworks && new_environment ray &&
    echo "$CACHE/frameworks" > "$(echo "$PEERS"/ray/lib/python*/site-packages)/frameworks.pth"
}

from_debian() {  # PROGRAM PACKAGE
  command -v "$1" || apt-get install -y -qq --no-install-recommends "$2"
}

"$ROOT/tests/lab/install.sh" ssh || exit  # every contender runs in one of the lab's boxes
mkdir -p "$PEERS"
attempt slurm "$ROOT/tests/lab/install.sh" slurm
attempt task-spooler from_debian tsp task-spooler
attempt ray from_the_labs_ray
for pins in "$HERE"/pins/*.txt; do
  name=$(basename "$pins" .txt)
  attempt "$name" from_pins "$name"
done
