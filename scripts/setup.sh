#!/bin/bash
# Installs what a make target needs and the machine lacks. Kubernetes and etcd are not among these:
# the sandbox fetches them itself.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
rust_version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$root/Cargo.toml")

has() { command -v "$1" >/dev/null; }

# Runs a command as root, if that takes no password.
as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi
}

# Takes PROGRAM:PACKAGE pairs, and fails if it may not install the missing ones.
install_packages() {
  local pair packages=()
  for pair in "$@"; do has "${pair%:*}" || packages+=("${pair#*:}"); done
  [ ${#packages[@]} -gt 0 ] || return 0
  if ! has apt-get || ! as_root true 2>/dev/null; then
    echo "Missing, and not installed without root and apt-get: ${packages[*]}" >&2
    return 1
  fi
  echo "Installing ${packages[*]}" >&2
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${packages[@]}" >/dev/null
}

rust_is_recent() {
  has cargo && printf '%s\n' "$rust_version" "$(cargo --version 2>/dev/null | cut -d ' ' -f 2)" | sort -C -V
}

install_rust() {
  if rust_is_recent; then return; fi
  if has rustup; then
    echo "Rust is older than $rust_version; installing that for this folder" >&2
    rustup toolchain install --profile minimal "$rust_version"
    rustup override set --path "$root" "$rust_version"
    return
  fi
  echo "Installing Rust $rust_version with rustup, under ${CARGO_HOME:-$HOME/.cargo}" >&2
  install_packages curl:curl update-ca-certificates:ca-certificates || has curl
  curl --proto '=https' -fsS https://sh.rustup.rs |
    sh -s -- -y --no-modify-path --profile minimal --default-toolchain "$rust_version"
}

# Takes a program, and a package of Debian's that would also start a server on every address.
install_without_server() {
  if has "$1"; then return; fi
  if has apt-get && has systemctl && as_root systemctl -q mask "$2.service" 2>/dev/null; then
    echo "Masked $2.service, so that the package starts no server on this machine. To undo: systemctl unmask $2.service" >&2
  fi
  install_packages "$1:$2"
}

install_registry() { install_without_server docker-registry docker-registry; }

# moto stands in for AWS. The copy of the requirements is made last, and so marks a finished install.
install_moto() {
  local requirements=$root/crates/testkit/src/aws/requirements.txt
  local home=${BOATSWAIN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/boatswain}/moto
  if cmp -s "$requirements" "$home/requirements.txt"; then return; fi
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv:python3-venv || return
  mkdir -p "${home%/*}"
  (
    flock 9
    if cmp -s "$requirements" "$home/requirements.txt"; then exit; fi
    echo "Installing moto in $home" >&2
    python3 -m venv --clear "$home" &&
      "$home/bin/pip" install --quiet --disable-pip-version-check --requirement "$requirements" &&
      cp "$requirements" "$home/requirements.txt"
  ) 9>"$home.lock"
}

# These are in no Debian package. The Makefile puts their folder on PATH.
install_release_tools() {
  local conda home=${BOATSWAIN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/boatswain}/release-tools
  local packages=(openshift-cli=4.20 cosign=3.0 kubernetes-helm=4.2)
  if has oc && has cosign && has helm; then return; fi
  conda=$(command -v micromamba || command -v mamba || command -v conda) || return
  mkdir -p "${home%/*}"
  (
    flock 9
    if grep -qsxF "${packages[*]}" "$home/complete"; then exit; fi
    echo "Installing ${packages[*]} from conda-forge in $home" >&2
    rm -rf "$home"
    "$conda" create --yes --quiet --override-channels --channel conda-forge --prefix "$home" "${packages[@]}" &&
      echo "${packages[*]}" >"$home/complete"
  ) 9>"$home.lock"
}

case ${1:-} in
  build)
    install_packages cc:build-essential
    install_rust
    ;;
  demo)
    install_registry || echo "The demo's operator is not run." >&2
    ;;
  test)
    { install_registry && install_packages ssh:openssh-client gpg:gnupg; } || echo "The tests that need it are skipped." >&2
    install_packages chromium:chromium || echo "The tests that need Chromium are skipped." >&2
    install_without_server promtool prometheus || echo "The test that needs promtool is skipped." >&2
    install_moto || echo "The tests that need moto are skipped." >&2
    install_release_tools || echo "The tests that need oc, cosign or helm are skipped; with micromamba, those are installed." >&2
    ;;
  test-all)
    install_packages skopeo:skopeo git:git || echo "The tests that need skopeo are skipped." >&2
    ;;
  hot-code)
    install_packages valgrind:valgrind
    ;;
  lint)
    install_packages shellcheck:shellcheck git:git
    { cargo fmt --version && cargo clippy --version; } >/dev/null 2>&1 || rustup component add rustfmt clippy
    ;;
  *)
    echo "usage: $0 build|demo|test|test-all|hot-code|lint" >&2
    exit 2
    ;;
esac
