#!/usr/bin/env bash
# binary.sh ARCH TOOLS OUT: builds a static usher for amd64 or arm64, with the tools of ARCH.yml in the folder TOOLS.
set -euo pipefail
arch=$1 tools=$2 out=$3
cd "$(dirname "$0")/.."

case $arch in
  amd64) machine=x86_64 ;;
  arm64) machine=aarch64 ;;
  *) echo "ARCHS has $arch: use amd64, arm64 or both." >&2 && exit 2 ;;
esac
tests/install-tools.sh "release/$arch.yml" "$tools"
export PATH=$tools/bin:$PATH
target=$machine-unknown-linux-gnu compiler=$machine-conda-linux-gnu-gcc
export "CC_${target//-/_}=$compiler" "AR_${target//-/_}=$compiler-ar"

# In one folder, each architecture's settings would make the other start over.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-target}/$arch

options=()
if [ ! -d "$tools/lib/rustlib/$target" ]; then
  export RUSTC_BOOTSTRAP=1
  options+=(-Zbuild-std)
fi
# A panic's message names its source file. That must say nothing of the machine that built it.
flags="'--remap-path-prefix=$tools=', '--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=', '--remap-path-prefix=$PWD='"
# layout.ld needs the names of v0, which say what types a generic function is for.
flags+=", '-Ctarget-feature=+crt-static', '-Csymbol-mangling-version=v0'"
# conda-forge's compiler adds a library path, on which a static program crashes as it starts. Its built-in rules do not.
"$compiler" -dumpspecs >"$tools/specs"
cargo rustc --locked --profile dist --target "$target" --package usher --bin usher --features cross "${options[@]}" \
  --config "target.$target.linker = '$compiler'" --config "target.$target.rustflags = [$flags]" \
  -- "-Clink-arg=-specs=$tools/specs" "-Clink-arg=-Wl,--script=$PWD/release/layout.ld"
install -D "$CARGO_TARGET_DIR/$target/dist/usher" "$out"

if grep -qF "$tools" "$out"; then
  echo "$out names $tools, a folder of the machine that built it." >&2 && exit 1
fi
run=("$out")
[ "$machine" = "$(uname -m)" ] || run=("qemu-execve-$machine" "$out")
"${run[@]}" simulate tests/scenarios/lanes.yaml >/dev/null
