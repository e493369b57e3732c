# Makes sure of each thing named in the arguments. For each, has_NAME looks for it and add_NAME installs it.
export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 LC_ALL=C HOME=/root
work=/var/lib/monkey/install
mkdir -p $work && cd $work || exit 1

have() { command -v "$1" > /dev/null; }
fail() { echo "could not install $name: $*"; exit 1; }

# Three tries, for a mirror's hiccups. A lock is waited for without end: images update themselves at first boot.
insist() {
  tries=0
  until "$@" > said 2>&1; do
    cat said
    grep -qE 'Could not get lock|locked by another process' said || tries=$((tries + 1))
    [ $tries -lt 3 ] || fail "$({ grep . said; grep -E '^(E|Error|ERROR):' said; } | tail -n 1)"
    sleep $((1 + tries))
  done
  cat said
}

with_apt() {
  dpkg --configure -a  # what a reboot cut short
  apt-get update  # which one stale source is enough to fail
  apt-get install -y --fix-broken -o Dpkg::Options::=--force-confold "$@"
}

# packages DEBIAN [RED_HAT]
packages() {
  if have apt-get; then insist with_apt "$1"
  elif have dnf; then insist dnf install -y "${2:-$1}"
  elif have yum; then insist yum install -y "${2:-$1}"
  else fail 'the image has no apt-get, dnf or yum; choose another `base_image`'
  fi
}

fetch() {
  have curl || packages curl
  insist curl -fsSL -o "$2" "$1"
}

has_python() { python3 -c 'import sys, venv; sys.exit(sys.version_info < (3, 8))' 2> /dev/null; }
add_python() {
  packages python3
  has_python || fail 'the image offers none as new as 3.8; choose another `base_image`'
}

has_pip() { python3 -c 'import ensurepip, pip' 2> /dev/null; }
add_pip() {
  packages python3-pip
  has_pip || packages python3-venv python3
}

has_conda() { have conda || have mamba || have micromamba || [ -x /opt/conda/bin/conda ]; }
add_conda() {
  fetch "https://github.com/conda-forge/miniforge/releases/latest/download/Miniforge3-Linux-$(uname -m).sh" miniforge.sh
  insist bash miniforge.sh -b -u -p /opt/conda
  ln -sf /opt/conda/bin/conda /usr/local/bin/
}

has_docker() { have docker; }
add_docker() { packages docker.io docker; }
finish_docker() {
  insist usermod -aG docker monkey
  [ ! -d /run/systemd/system ] || insist systemctl enable --now docker
}

has_nvidia_docker() { have nvidia-ctk; }
add_nvidia_docker() {
  from=https://nvidia.github.io/libnvidia-container
  if have apt-get; then
    key=/usr/share/keyrings/nvidia-container-toolkit.asc
    fetch $from/gpgkey $key
    echo "deb [signed-by=$key] $from/stable/deb/\$(ARCH) /" > /etc/apt/sources.list.d/nvidia-container-toolkit.list
  else
    fetch $from/stable/rpm/nvidia-container-toolkit.repo /etc/yum.repos.d/nvidia-container-toolkit.repo
  fi
  packages nvidia-container-toolkit
}
finish_nvidia_docker() {
  insist nvidia-ctk runtime configure --runtime=docker
  [ ! -d /run/systemd/system ] || insist systemctl restart docker
}

# The toolkit alone. The driver comes with the image.
has_cuda() { [ -x "/usr/local/cuda-$version/bin/nvcc" ]; }
add_cuda() {
  . /etc/os-release
  case $ID in
    ubuntu | debian | amzn) system=$ID$(echo "$VERSION_ID" | tr -d .) ;;
    *) system=rhel${VERSION_ID%%.*} ;;
  esac
  from=https://developer.download.nvidia.com/compute/cuda/repos/$system/$(uname -m | sed s/aarch64/sbsa/)
  if ! have apt-get; then
    fetch "$from/cuda-$system.repo" /etc/yum.repos.d/cuda.repo
  elif ! grep -rqs compute/cuda/repos /etc/apt; then
    fetch "$from/cuda-keyring_1.1-1_all.deb" keyring.deb
    packages ./keyring.deb
  fi
  packages "cuda-toolkit-$(echo "$version" | tr . -)"
}
finish_cuda() {  # through a link, nvcc would not find its own files
  rm -f /usr/local/bin/nvcc
  printf '#!/bin/sh\nexec /usr/local/cuda-%s/bin/nvcc "$@"\n' "$version" > /usr/local/bin/nvcc
  chmod +x /usr/local/bin/nvcc
}

has_pytorch() { python3 -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("torch"))'; }
add_pytorch() {
  if have nvidia-smi; then set --; else set -- --index-url https://download.pytorch.org/whl/cpu; fi
  insist env PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --no-cache-dir --ignore-installed "$@" torch torchvision
}

for name; do
  thing=$(echo "$name" | tr -d 0-9. | tr - _)
  version=$(echo "${name#cuda}" | cut -d . -f 1,2)
  # One that a reboot cut short may look whole, so it is marked until it is.
  if [ -e "$name.begun" ] || ! "has_$thing"; then
    touch "$name.begun"
    sync "$name.begun" .
    "add_$thing"
    "has_$thing" || fail 'it is still missing after its installer succeeded'
    sync -f /usr
    rm "$name.begun"
  fi
  ! have "finish_$thing" || "finish_$thing"
done
