#!/bin/bash
# Installs the last commit as users do, from a git URL and from the packaged crates, and runs each program's demo
# from an empty folder. The builds are unoptimised, to save time.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Its own folder, since a build there replaces the program that the tests run.
export CARGO_TARGET_DIR=$BOATSWAIN_CACHE/target-install
install=(cargo install --locked --debug --config profile.dev.debug=false --config profile.dev.incremental=false)
for crate in aws-lc-sys=1 crc32fast=3 miniz_oxide=3 sha2=3; do
  install+=(--config "profile.dev.package.${crate%=*}.opt-level=${crate#*=}")
done

# cargo install takes our crates from an earlier commit for fresh. Only the dependencies may be kept.
forget_our_crates() {
  (cd "$root" && cargo clean --locked --workspace)
}

run_demo() {
  [ "$(ls "$work/$1/bin")" = boatswain ]
  (cd "$work/empty" && "$work/$1/bin/boatswain" sandbox demo) | tee "$work/demo.log"
  grep -q 'the sandbox is gone' "$work/demo.log"
  echo "The program from $1 has run the demo."
}

mkdir "$work/empty" "$work/crates"
cd "$work/empty"
forget_our_crates
"${install[@]}" --root "$work/git" --git "file://$root" boatswain
run_demo git

git clone --quiet "$root" "$work/clone"
(cd "$work/clone" && cargo package --locked --no-verify --workspace --exclude boatswain-testkit --exclude boatswain-fuzz \
  --target-dir "$work/packed")
rm -rf "$work/clone"
# The unpacked crates stand in for a registry that has them.
patches=()
for packed in "$work"/packed/package/*.crate; do
  tar -xzf "$packed" -C "$work/crates"
  name=$(basename "$packed" .crate)
  [[ ${name%-*} = boatswain ]] || patches+=(--config "patch.crates-io.${name%-*}.path='$work/crates/$name'")
done
forget_our_crates
"${install[@]}" "${patches[@]}" --root "$work/packages" --path "$work"/crates/boatswain-[0-9]*
run_demo packages
