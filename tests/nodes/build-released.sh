#!/usr/bin/env bash
# Puts the binary and the chart of the last release into target/released, for the test that upgrades from it.
set -euo pipefail
cd "$(dirname "$0")/../.."
commit=c36b3031df44822a9d4b84628a2575517a601341
out=target/released

[ "$(cat "$out/commit" 2>/dev/null)" = "$commit" ] && exit 0
rm -rf "$out"
mkdir -p "$out/source"
git archive "$commit" | tar --extract --directory "$out/source"
(cd "$out/source" && cargo build --locked --bin usher --target-dir target)
mv "$out/source/target/debug/usher" "$out/source/deploy/chart" "$out"
rm -r "$out/source"
echo "$commit" >"$out/commit"
