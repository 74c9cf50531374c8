#!/usr/bin/env bash
# Installs and starts what this machine lacks, saying so first. Running it again changes nothing.
#   usage: deploy/setup.sh PART...
#   parts: python python-dev docker redis compose minio openssl chromium shells debian
#          images worker-image kubernetes podman qemu stack-settings uv all
set -euo pipefail
cd "$(dirname "$0")/.."

TOOLS=$PWD/.tools
STAND_IN=sweepyard-debian:bookworm
export PATH=$PWD/.venv/bin:$TOOLS/bin:$PATH:/usr/sbin:/sbin
mkdir -p "$TOOLS/bin"

say() { echo "setup: $*" >&2; }
fail() { say "$*"; exit 1; }
has() { command -v "$1" >/dev/null; }
quietly() { "$@" >/dev/null 2>&1; }
as_root() { if ((EUID == 0)); then "$@"; else sudo env "PATH=$PATH" "$@"; fi; }

from_debian() {
  has apt-get || fail "$1 is missing. Install it, then run this again."
  say "installing $* with apt-get"
  # One unreachable third-party source must not stop an install from the others.
  as_root apt-get update -qq || true
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" \
    >"$TOOLS/apt.log"
}

# from_conda PROGRAM SPEC needs no root.
from_conda() {
  [[ -x .venv/bin/python ]] || setup_python
  say "installing $1 from conda-forge into .tools/"
  .venv/bin/python deploy/conda_install.py "$TOOLS/$1" "$2"
  ln -sf "../$1/bin/$1" "$TOOLS/bin/$1"
}

setup_uv() {
  quietly uv --version && return
  say "installing uv into .tools/"
  local python
  # Ours may come first on the PATH, and has no pip.
  python=$(type -ap python3 | grep -vFx "$PWD/.venv/bin/python3" | head -1) || true
  if quietly "$python" -m pip --version; then
    PIP_ROOT_USER_ACTION=ignore "$python" -m pip install --quiet --upgrade --target "$TOOLS/uv" uv
    ln -sf ../uv/bin/uv "$TOOLS/bin/uv"
  else
    curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL="$TOOLS/bin" sh
  fi
  hash -r
}

install_project() {
  local name=$1 stamp=.venv/.installed-$1 wanted
  shift
  wanted=$(cat pyproject.toml constraints.txt | cksum)
  if [[ ! -f $stamp || $(<"$stamp") != "$wanted" ]]; then
    setup_uv
    say "installing $name into .venv/"
    [[ -x .venv/bin/python ]] || uv venv --quiet --python '>=3.11' .venv
    uv pip install --quiet --python .venv --compile-bytecode --constraint constraints.txt -e . "$@"
    echo "$wanted" >"$stamp"
  fi
  # Where PYTHONDONTWRITEBYTECODE is set, every command would compile our source again.
  .venv/bin/python -m compileall -q orchestrator sweepyard worker
}

setup_python() { install_project sweepyard; }
setup_python_dev() { install_project sweepyard-dev --group dev; }

setup_docker() {
  quietly docker info && return
  [[ -z ${DOCKER_HOST:-} ]] || fail "Docker does not answer at DOCKER_HOST. Start it there."
  [[ $(uname) == Linux ]] || fail "Docker does not answer. Install or start Docker Desktop."
  has dockerd || from_debian docker.io iptables iproute2
  has docker || from_debian docker-cli # a package of its own since Debian 13
  quietly as_root docker info || start_dockerd
  quietly docker info ||
    fail "you may not use Docker. Run 'sudo usermod -aG docker $(id -un)', then log in again."
}

start_dockerd() {
  say "starting dockerd"
  if [[ -d /run/systemd/system ]]; then
    as_root systemctl start docker
  elif ! is_running /var/run/docker.pid dockerd; then
    # A killed daemon leaves pid files, and refuses to start if those numbers are in use again.
    local containerd=/var/run/docker/containerd/containerd.pid
    is_running "$containerd" containerd || as_root rm -f "$containerd"
    as_root rm -f /var/run/docker.pid
    as_root setsid --fork dockerd </dev/null >"$TOOLS/dockerd.log" 2>&1
  fi
  for _ in {1..240}; do
    quietly as_root docker info && return
    sleep 0.5
  done
  fail "dockerd did not start. See .tools/dockerd.log or 'journalctl -u docker'."
}

# is_running PID_FILE PROGRAM. A zombie has no executable, and so does not count.
is_running() {
  [[ $(as_root sh -c 'readlink "/proc/$(cat "$0")/exe"' "$1" 2>/dev/null) == */"$2" ]]
}

setup_redis() {
  has redis-server && return
  if ((EUID == 0)) && has apt-get; then
    from_debian redis-server
  else
    from_conda redis-server redis-server
  fi
}

setup_compose() {
  quietly docker compose version && return
  # Version 5 builds only through buildx, which older engines lack.
  from_conda docker-compose 'docker-compose=2.40'
  local plugins=${DOCKER_CONFIG:-$HOME/.docker}/cli-plugins
  say "copying it to $plugins"
  mkdir -p "$plugins"
  rm -f "$plugins/docker-compose"
  cp "$TOOLS/bin/docker-compose" "$plugins/"
}

setup_minio() { quietly minio --version || from_conda minio minio-server; }

# Not on the PATH: only `make podman` runs it, with the system's runc and iptables.
setup_podman() {
  setup_minio
  [[ -x $TOOLS/podman/bin/podman ]] && return
  say "installing podman from conda-forge into .tools/"
  .venv/bin/python deploy/conda_install.py "$TOOLS/podman" 'podman>=5'
}

# Unpacked, not installed: the package would register its emulators with the kernel for good.
setup_qemu() {
  has mmdebstrap || from_debian mmdebstrap
  [[ -d $TOOLS/qemu ]] && return
  say "unpacking Debian's qemu-user-static into .tools/"
  (cd "$TOOLS" && apt-get download -qq qemu-user-static && dpkg -x qemu-user-static_*.deb qemu)
  rm "$TOOLS"/qemu-user-static_*.deb
}

setup_openssl() { has openssl || from_debian openssl; }

setup_chromium() { has chromium || from_debian chromium; }

setup_shells() { has zsh && has fish || from_debian zsh fish; }

# Sweepyard's images start from Debian's, or from the stand-in wherever that exists.
setup_debian() {
  has_image "$STAND_IN" || has_image debian:bookworm-slim || {
    say "pulling debian:bookworm-slim"
    quietly docker pull debian:bookworm-slim || import_stand_in
  }
}

has_image() { quietly docker image inspect "$1"; }

import_stand_in() {
  say "no registry answers: making $STAND_IN from Debian's packages"
  has mmdebstrap || from_debian mmdebstrap
  as_root mmdebstrap --quiet --variant=apt bookworm "$TOOLS/debian.tar"
  docker import "$TOOLS/debian.tar" "$STAND_IN" >/dev/null
  rm -f "$TOOLS/debian.tar"
}

# A worker builds its images for its first trial, so one trial of nothing has it do that now.
setup_images() {
  setup_debian
  has_image sweepyard-base && has_image sweepyard-tools && return
  say "building the base image, which takes a few minutes"
  SWEEPYARD_HOME=$TOOLS/home SWEEPYARD_ARCHIVE=$TOOLS/home/archive SWEEPYARD_REDIS_URL='' \
    sweepyard run -a nop -p starter -l 1 >"$TOOLS/images.log" || fail "$(<"$TOOLS/images.log")"
}

# The slow layers of deploy/Dockerfile, which the tests build on.
setup_worker_image() {
  trust_host_certificates
  build_image sweepyard-libraries --file deploy/Dockerfile --target libraries .
}

# The programs of a one-node cluster, and the images that deploy/kubernetes runs on it.
setup_kubernetes() {
  if [[ ! -x $TOOLS/kubernetes/bin/kubelet ]]; then
    say "installing Kubernetes from conda-forge into .tools/"
    .venv/bin/python deploy/conda_install.py "$TOOLS/kubernetes" \
      kubernetes-{server,node,client}=1.34 etcd cni-plugins
  fi
  has containerd && has runc || from_debian containerd runc
  has docker-registry || from_debian docker-registry
  setup_openssl
  trust_host_certificates
  build_image sweepyard-cluster-worker --file deploy/Dockerfile --target sweepyard .
  build_image sweepyard-cluster-pod --file deploy/pod.Dockerfile .
  build_image sweepyard-cluster-redis images/redis
}

# build_image TAG ARGUMENT...
build_image() {
  local debian=debian:bookworm-slim
  setup_debian
  ! has_image "$STAND_IN" || debian=$STAND_IN
  say "bringing the image $1 up to date"
  docker build --build-arg "DEBIAN=$debian" --tag "$@" >"$TOOLS/build.log" 2>&1 ||
    fail "$(tail "$TOOLS/build.log")"
}

# Behind a proxy that inspects TLS, the image must trust what this machine trusts.
trust_host_certificates() {
  [[ -z ${SSL_CERT_FILE:-} ]] || cp "$SSL_CERT_FILE" deploy/certs/host.crt
}

setup_stack_settings() {
  trust_host_certificates
  [[ -f deploy/.env ]] && return
  say "writing new passwords to deploy/.env, and the way in to deploy/client.env"
  local redis s3
  redis=$(new_password) s3=$(new_password)
  umask 077
  cat >deploy/client.env <<EOF
export SWEEPYARD_REDIS_URL=redis://:$redis@127.0.0.1:${REDIS_PORT:=16379}/0
export SWEEPYARD_ARCHIVE=s3://sweepyard/archive
export AWS_ENDPOINT_URL_S3=http://127.0.0.1:${S3_PORT:=19000}
export AWS_ACCESS_KEY_ID=sweepyard
export AWS_SECRET_ACCESS_KEY=$s3
export AWS_DEFAULT_REGION=us-east-1
EOF
  cat >deploy/.env <<EOF
REDIS_PASSWORD=$redis
S3_PASSWORD=$s3
DASHBOARD_TOKEN=$(new_password)
REDIS_PORT=$REDIS_PORT
S3_PORT=$S3_PORT
DASHBOARD_PORT=${DASHBOARD_PORT:-18000}
$(! has_image "$STAND_IN" || echo "DEBIAN=$STAND_IN")
EOF
}

new_password() { od -An -N24 -tx1 /dev/urandom | tr -d ' \n'; }

setup_all() {
  local part
  for part in python_dev docker redis compose minio openssl chromium shells images worker_image; do
    "setup_$part"
  done
}

for part in "${@:-all}"; do
  quietly declare -F "setup_${part//-/_}" || fail "there is no part named '$part'."
  "setup_${part//-/_}"
done
