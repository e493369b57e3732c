#!/bin/bash
# Runs a box until stdin closes, then clears up. It outlives the test, so this happens however the test ends.
# Usage: keeper.sh FOLDER
unshare --net --mount --pid --uts --ipc --fork --kill-child --mount-proc bash "$(dirname "$0")/box.sh" "$1"

[ ! -e "$1/cgroups" ] || while read -r cgroup; do
  for _ in {1..100}; do  # a cgroup stays busy for a moment after its last process has gone
    [ -d "$cgroup" ] || break
    find "$cgroup" -depth -type d -exec rmdir {} + 2> /dev/null || sleep 0.1
  done
done < "$1/cgroups"
rm -rf --one-file-system "$1"
