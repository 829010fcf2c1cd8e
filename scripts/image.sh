#!/usr/bin/env bash
# Builds boatswain's container image as an OCI archive, without Docker or root.
#
# usage: image.sh BINARY OUTPUT.tar
#
# BINARY must run on this machine, whose shared libraries go in beside it. The same binary, libraries and
# certificates always give the same bytes.
#
#   IMAGE_NAME         default: localhost/boatswain:<the workspace's version>
#   CA_BUNDLE          the certificates to trust; default: this machine's public ones
#   SOURCE_DATE_EPOCH  the time on every file; default: 0
set -euo pipefail
shopt -s inherit_errexit
export LC_ALL=C
umask 022

readonly user=65532

fail() {
  echo "image.sh: $*" >&2
  exit 2
}

architecture() {
  case $(uname -m) in
    x86_64) echo amd64 ;;
    aarch64) echo arm64 ;;
    ppc64le | s390x) uname -m ;;
    *) fail "unsupported processor: $(uname -m)" ;;
  esac
}

# Prints the path of each shared library that a file needs, the loader included.
libraries_of() {
  local listing
  # ldd fails on a static program, which needs none.
  listing=$(env -u LD_LIBRARY_PATH -u LD_PRELOAD ldd "$1" 2>/dev/null) || return 0
  [[ $listing != *"not found"* ]] || fail "$1 needs a library that is not installed: $listing"
  sed -nE 's|^[^/]*(/.*) \(0x[0-9a-f]+\)$|\1|p' <<<"$listing"
}

add_libraries() {
  local libraries library module
  libraries=$(libraries_of "$binary")
  while read -r library; do
    [[ -n $library ]] || continue
    install -D -m 755 "$library" "$root$library"
    [[ $library == */libc.so.6 ]] || continue
    # Before 2.34, glibc loads these at run time to resolve names, so ldd does not list them.
    for module in "${library%/*}"/{libnss_dns,libnss_files,libresolv}.so.2; do
      [[ ! -e $module ]] || install -D -m 755 "$module" "$root$module"
    done
  done <<<"$libraries"
}

certificates() {
  local bundle
  if [[ -n ${CA_BUNDLE:-} ]]; then
    cat "$CA_BUNDLE"
    return
  fi
  # Debian keeps the public authorities apart from those that an administrator has added.
  if compgen -G '/usr/share/ca-certificates/mozilla/*.crt' >/dev/null; then
    awk 1 /usr/share/ca-certificates/mozilla/*.crt
    return
  fi
  for bundle in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem; do
    if [[ -s $bundle ]]; then
      cat "$bundle"
      return
    fi
  done
  fail "found no CA certificates; install ca-certificates, or set CA_BUNDLE"
}

fill_root() {
  install -D -m 755 "$binary" "$root/usr/bin/boatswain"
  add_libraries
  mkdir -p "$root/etc/ssl/certs" "$root/tmp"
  certificates >"$root/etc/ssl/certs/ca-certificates.crt"
  printf 'passwd: files\ngroup: files\nhosts: files dns\n' >"$root/etc/nsswitch.conf"
  echo "boatswain:x:$user:$user::/tmp:/sbin/nologin" >"$root/etc/passwd"
  echo "boatswain:x:$user:" >"$root/etc/group"
  chmod 1777 "$root/tmp"
}

# Writes a folder's contents as a tar stream that tells nothing of when, where or by whom it was made.
pack() {
  (cd "$1" && tar --create --format=ustar --sort=name --mtime="@$epoch" --owner=0 --group=0 --numeric-owner \
    --mode=ug-s -- *)
}

digest_of() {
  sha256sum <"$1" | cut -d ' ' -f 1
}

# Stores standard input as a blob, and prints the fields of its descriptor.
store_blob() {
  local digest size
  cat >"$work/blob"
  digest=$(digest_of "$work/blob")
  size=$(wc -c <"$work/blob")
  mv "$work/blob" "$layout/blobs/sha256/$digest"
  printf '"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%d' "$1" "$digest" "$size"
}

fill_layout() {
  local platform created layer config manifest
  platform="\"architecture\":\"$(architecture)\",\"os\":\"linux\""
  created=$(date --utc --date="@$epoch" +%Y-%m-%dT%H:%M:%SZ)
  mkdir -p "$layout/blobs/sha256"
  pack "$root" >"$work/layer.tar"
  layer=$(gzip --no-name <"$work/layer.tar" | store_blob layer.v1.tar+gzip)
  config=$(
    store_blob config.v1+json <<JSON
{$platform,"created":"$created",
 "config":{"User":"$user:$user","Entrypoint":["/usr/bin/boatswain"],"Env":["PATH=/usr/bin","HOME=/tmp"]},
 "rootfs":{"type":"layers","diff_ids":["sha256:$(digest_of "$work/layer.tar")"]}}
JSON
  )
  manifest=$(
    store_blob manifest.v1+json <<JSON
{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json",
 "config":{$config},"layers":[{$layer}]}
JSON
  )
  # containerd takes the name from the first annotation, skopeo and podman from the second.
  cat >"$layout/index.json" <<JSON
{"schemaVersion":2,"mediaType":"application/vnd.oci.image.index.v1+json",
 "manifests":[{$manifest,"platform":{$platform},
  "annotations":{"io.containerd.image.name":"$name","org.opencontainers.image.ref.name":"$name"}}]}
JSON
  echo '{"imageLayoutVersion":"1.0.0"}' >"$layout/oci-layout"
}

(($# == 2)) || fail "usage: image.sh BINARY OUTPUT.tar"
binary=$(realpath -m -- "$1")
output=$(realpath -m -- "$2")
[[ -f $binary && $(head -c 4 "$binary" | tr -d '\0') == $'\x7fELF' ]] || fail "$1 is not a Linux program"
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$(dirname "${BASH_SOURCE[0]}")/../Cargo.toml")
name=${IMAGE_NAME:-localhost/boatswain:$version}
[[ $name =~ ^[A-Za-z0-9._:/-]+:[A-Za-z0-9._-]+$ ]] || fail "$name is not REGISTRY/REPOSITORY:TAG"
epoch=${SOURCE_DATE_EPOCH:-0}

# The work lies beside the output, so that the finished archive arrives by one rename.
mkdir -p "${output%/*}/"
work=$(mktemp -d "$output.XXXXXX")
trap 'rm -rf "$work"' EXIT
root=$work/root
layout=$work/layout

fill_root
fill_layout
pack "$layout" >"$work/image.tar"
mv -T "$work/image.tar" "$output"
echo "Wrote $name to $2" >&2
