#!/usr/bin/env bash
# cargo-install.sh FOLDER: installs the last commit in the two ways that a user can, with the cargo on PATH,
# into FOLDER/git and FOLDER/package. The sources that it installed from are gone when it ends.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "$1"
folder=$(cd "$1" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

cargo --version
if [ -d "$(rustc --print target-libdir --target wasm32-unknown-unknown)" ]; then
  echo "This Rust has the wasm32 target, so this run cannot show that usher installs without it." >&2
fi

git clone --quiet "$checkout" clone
# A package leaves the workspace's profiles behind. With the same ones, the two share their dependencies' builds.
sed -n '/^\[profile\./,$p' clone/Cargo.toml >profiles.toml
install=(cargo install --locked --debug --force --config profiles.toml --target-dir "$folder/target")

"${install[@]}" --root "$folder/git" --git "file://$work/clone" usher

(cd clone && cargo package --locked --no-verify -p usher --target-dir "$work/packaged")
rm -rf clone
mkdir unpacked
tar --extract --touch --file packaged/package/usher-*.crate --directory unpacked --strip-components 1
"${install[@]}" --root "$folder/package" --path unpacked
