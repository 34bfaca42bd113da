#!/usr/bin/env bash
# Builds the stock policies into controller/stock, where the controller embeds them.
#
#   build.sh [NAME...]   builds those named, or else the stale ones
#   build.sh --stale     lists the modules that were not built from today's sources
#
# A module's bytes vary with the compiler, so a digest of its sources lies beside it.
set -euo pipefail
cd "$(dirname "$0")/.."
export LC_ALL=C
stock=controller/stock

digest() {
    local sources=(sdk/Cargo.toml sdk/src "policies/$1/Cargo.toml" "policies/$1/src")
    if grep -q usher-policy-common "policies/$1/Cargo.toml"; then
        sources+=(policies/common/src)
    fi
    find "${sources[@]}" -type f \
        \( -name '*.rs' -o -name '*.toml' \) ! -name tests.rs ! -path '*/tests/*' ! -path '*/testing/*' |
        sort | xargs sha256sum | sha256sum | cut -d' ' -f1
}

stale() {
    for manifest in policies/*/Cargo.toml; do
        grep -q cdylib "$manifest" || continue
        name=$(basename "$(dirname "$manifest")")
        if [ ! -s "$stock/$name.wasm.gz" ] || [ "$(cat "$stock/$name.sources" 2>/dev/null)" != "$(digest "$name")" ]; then
            echo "$name"
        fi
    done
}

if [ "${1:-}" = --stale ]; then
    stale
    exit
fi
# shellcheck disable=SC2046 # a crate's name has no spaces
[ $# -gt 0 ] || set -- $(stale)

# A panic's message names its source file. That must say nothing of the machine that built it.
cargo fetch --locked --target wasm32-unknown-unknown
flags="\"--remap-path-prefix=$(rustc --print sysroot)=rust\""
for registry in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/; do
    flags+=", \"--remap-path-prefix=$registry=\""
done

mkdir -p "$stock"
for name in "$@"; do
    # One at a time, so that no policy's dependencies switch on features for another.
    cargo build --locked --profile policy --target wasm32-unknown-unknown --package "usher-policy-$name" \
        --config "target.wasm32-unknown-unknown.rustflags = [$flags]"
    module="${CARGO_TARGET_DIR:-target}/wasm32-unknown-unknown/policy/usher_policy_${name//-/_}.wasm"
    gzip -9 --no-name <"$module" >"$stock/$name.wasm.gz"
    digest "$name" >"$stock/$name.sources"
    echo "$stock/$name.wasm.gz: $(($(wc -c <"$module") / 1024)) KiB unpacked"
done
