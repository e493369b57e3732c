#!/bin/bash
# Installs the lab's servers and fetches all that its offline hosts need. For Debian 12, as root.
# Usage: install.sh [ssh] [aws] [containers] [images] [slurm] [sacct] [kubernetes] [web] [postgres]
#                   [netfs] [firefox] [jupyter] [frameworks] [train]
# With no part, all of them.
set -euo pipefail
umask 022
HERE=$(cd "$(dirname "$0")" && pwd)
CACHE=$(realpath -m "${MONKEY_LAB:-/var/tmp/monkey-lab}")

die() { echo "install.sh: $*" >&2; exit 1; }

# A part only lists what it needs, so that apt runs once, and beside the other downloads.
PACKAGES=()
declare -A FETCHES
debian() { PACKAGES+=("$@"); }
fetch() { FETCHES[$1]=${2:-}; }  # NAME [SCRIPT]: fetch_NAME is to fill $CACHE/NAME, with the help of that script

install_packages() {
  local package absent=()
  for package in $(printf '%s\n' "${PACKAGES[@]}" | sort -u); do
    [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || absent+=("$package")
  done
  [ ${#absent[@]} -gt 0 ] || return 0
  echo "Installing ${absent[*]}"
  apt-get update -qq
  (
    # Debian starts a daemon on install unless this hook forbids it. The machine's own hook is put back.
    hook=/usr/sbin/policy-rc.d
    if ! grep -qsx 'exit 101' $hook; then
      [ ! -e $hook ] || mv $hook $hook.before-lab
      trap 'rm $hook; [ ! -e $hook.before-lab ] || mv $hook.before-lab $hook' EXIT
      printf '#!/bin/sh\nexit 101\n' > $hook
      chmod +x $hook
    fi
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${absent[@]}" > /dev/null
  )
}

conda_env() {
  command -v micromamba > /dev/null ||
    die "micromamba is not on PATH. It is one file: unpack bin/micromamba from conda-forge's micromamba package" \
      "into /usr/local, or follow the Mamba project's installation guide."
  micromamba create --yes --quiet --root-prefix "$SCRATCH/mamba" --override-channels --channel conda-forge --prefix "$@"
}

# Unless this very recipe has done so already.
fill() {
  local recipe
  recipe=$({ declare -f "fetch_$1"; cat "${FETCHES[$1]:-/dev/null}"; } | sha256sum)
  [ ! -d "$CACHE/$1" ] || [ "$(cat "$CACHE/$1.recipe" 2> /dev/null)" != "$recipe" ] || return 0
  echo "Fetching $1"
  rm -rf "${CACHE:?}/$1" "$CACHE/$1.recipe"
  "fetch_$1" "$CACHE/$1"
  echo "$recipe" > "$CACHE/$1.recipe"
}

fetch_python38() {
  conda_env "$1" python=3.8
  rm -rf "$1"/bin/{pip*,wheel} "$1"/lib/python3.8/{ensurepip,site-packages/*}
}

fetch_simple() {
  local version download
  for version in 3.8 3.11; do  # each Python's own pip, since dependencies differ by version
    conda_env "$SCRATCH/$version" python=$version pip
    download=("$SCRATCH/$version/bin/python" -m pip download --quiet --only-binary :all: --dest "$SCRATCH/wheels")
    "${download[@]}" pip uv setuptools wheel hatchling editables six
  done
  "${download[@]}" numpy
  "${download[@]}" --no-deps mlxtend
  /usr/bin/python3 "$HERE/setup/wheel_index.py" "$SCRATCH/wheels" "$1"
}

fetch_conda() {
  conda_env "$SCRATCH/solved" python=3.11 pip six
  /usr/bin/python3 "$HERE/setup/conda_channel.py" "$SCRATCH/solved" "$SCRATCH/mamba/pkgs" "$1/conda-forge"
  cp -L "$(command -v micromamba)" "$1/micromamba"
}

fetch_images() {
  bash "$HERE/setup/images.sh" "$SCRATCH/image" "$1"
}

fetch_kubernetes() {
  conda_env "$1" kubernetes-{server,node,client}=1.34 etcd
}

fetch_apptainer() {
  conda_env "$1" apptainer=1.4
}

fetch_jupyter() {
  conda_env "$SCRATCH/jupyter" python=3.11 pip
  "$SCRATCH/jupyter/bin/python" -m pip install --quiet --root-user-action ignore --only-binary :all: \
    --target "$1" 'jupyterlab==4.*'
}

fetch_minio() {
  conda_env "$1" minio-server
}

fetch_frameworks() {
  conda_env "$SCRATCH/frameworks" python=3.11 pip
  local python=$SCRATCH/frameworks/bin/python
  # The parser that Hydra needs is plain Python, but has no wheel.
  TMPDIR=$SCRATCH "$python" -m pip install --quiet --no-compile --root-user-action ignore --only-binary :all: \
    --no-binary antlr4-python3-runtime \
    --target "$1" torch==2.13.0 numpy==2.4.6 'ray[default]==2.61.0' kazoo==2.11.0 pillow==13.0.0 \
    transformers==5.27.1 accelerate==1.16.0 lightning==2.6.6 hydra-core==1.3.8
  # Machines get the folder read-only, so what they import is compiled now. That is a fraction of it.
  env -u PYTHONDONTWRITEBYTECODE PYTHONPATH="$1" "$python" -c '
import kazoo.client, PIL.Image, torch._dynamo, torch.distributed.run
import ray.autoscaler._private.monitor, ray.dashboard.agent, ray.dashboard.head, ray.scripts.scripts
import ray._private.log_monitor, ray._private.runtime_env.agent.runtime_env_agent
import ray.dashboard.modules.reporter.reporter_agent
import hydra, lightning, torch.distributed.checkpoint.state_dict, torch.distributed.fsdp
from transformers import BertForSequenceClassification, Trainer'
}

part_ssh() {
  debian python3 tini iproute2 procps openssh-server openssh-client rsync tcsh fish
  fetch python38
  fetch simple "$HERE/setup/wheel_index.py"
  fetch conda "$HERE/setup/conda_channel.py"
}

part_containers() {
  part_ssh
  debian busybox-static docker.io podman crun uidmap slirp4netns catatonit
  fetch images "$HERE/setup/images.sh"
}

part_images() {
  part_containers
  debian docker-registry openssl
  fetch apptainer
}

part_web() {
  part_ssh
  debian chromium prometheus fonts-dejavu-core
}

part_firefox() {
  part_web
  debian firefox-esr
}

part_slurm() {
  part_ssh
  debian slurmctld slurmd slurm-client munge
}

part_sacct() {
  part_slurm
  debian slurmdbd mariadb-server-core mariadb-client-core
}

part_kubernetes() {
  part_ssh
  debian busybox-static containerd runc containernetworking-plugins iptables openssl
  fetch images "$HERE/setup/images.sh"
  fetch kubernetes
}

part_frameworks() {
  part_ssh
  fetch frameworks
}

part_jupyter() {
  part_slurm
  fetch jupyter
}

part_train() {
  part_frameworks
  debian zookeeper dataset-fashion-mnist prometheus curl
}

part_netfs() {
  part_ssh
  debian moosefs-master moosefs-chunkserver moosefs-client strace
}

part_postgres() {
  debian postgresql-15
}

part_aws() {
  part_ssh
  debian curl
  fetch minio
}

[ $# -gt 0 ] || set -- ssh aws containers images slurm sacct kubernetes netfs web firefox postgres jupyter train
for part; do declare -F "part_$part" > /dev/null || die "there is no part called '$part'"; done
[ "$(id -u)" = 0 ] || die "run this as root"
command -v apt-get > /dev/null || die "this needs Debian's apt"

mkdir -p "$CACHE"
exec 9> "$CACHE/lock"
flock 9
SCRATCH=$(mktemp -d -p "$CACHE")
trap 'wait; rm -rf "$SCRATCH"' EXIT
for part; do "part_$part"; done

# The frameworks take longest, so they have a lane, and a package cache, of their own.
([ ! -v 'FETCHES[frameworks]' ] || SCRATCH=$(mktemp -d -p "$SCRATCH") fill frameworks) &
frameworks=$!
unset 'FETCHES[frameworks]'
install_packages &
for name in "${!FETCHES[@]}"; do [ -n "${FETCHES[$name]}" ] || fill "$name"; done
wait $!  # the scripts run Debian's programs
for name in "${!FETCHES[@]}"; do [ -z "${FETCHES[$name]}" ] || fill "$name"; done
wait $frameworks
