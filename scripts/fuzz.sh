#!/bin/bash
# Runs the targets in crates/fuzz under libFuzzer, on stable Rust. What each has learnt is kept for the next run.
#
# usage: fuzz.sh SECONDS [TARGET...]
set -euo pipefail

# Cargo calls this script in place of rustc for our own crates, so that only those are instrumented and built anew.
if [ "${RUSTC_WORKSPACE_WRAPPER:-}" = "$0" ]; then
  exec "$@" -Copt-level=1 -Cdebug-assertions=on -Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-{level=3,inline-8bit-counters,pc-table,trace-compares}
fi

seconds=$1
shift
read -ra targets <<<"${*:-listings logs dumps manifests entries ranges catalogs archives requests packets}"
RUSTC_WORKSPACE_WRAPPER=$(realpath "$0") cargo build --locked --workspace --features boatswain-fuzz/libfuzzer --example fuzzer

mkdir -p "$BOATSWAIN_CACHE/fuzz"
cd "$BOATSWAIN_CACHE/fuzz"
status=0
for target in "${targets[@]}"; do
  mkdir -p "$target"
  if BOATSWAIN_FUZZ=$target "$CARGO_TARGET_DIR/debug/examples/fuzzer" "$target" -max_total_time="$seconds" -max_len=8192 \
    -timeout=10 -artifact_prefix="$PWD/$target-" >"$target.log" 2>&1; then
    echo "$target: $(grep DONE "$target.log")"
  else
    status=1
    grep -E -A 2 'panicked|ERROR|Test unit written' "$target.log" | cut -c -400
    echo "$target: failed; mend it, and copy that input to crates/fuzz/finds/$target/"
  fi
done
exit "$status"
