#!/bin/sh
# install-from-debian.sh PREFIX PROGRAM PACKAGE...: puts PROGRAM into PREFIX/bin unless there is one on PATH.
# It is for the programs that conda-forge lacks, and takes them out of the first PACKAGE that Debian or Ubuntu has.
# Nothing is installed on the system, and it needs no root.
set -eu
prefix=$1
program=$2
shift 2

command -v "$program" >/dev/null && exit 0
if ! command -v apt-get >/dev/null; then
    echo "$program is not on PATH. Install your system's package of it, which Debian calls $1." >&2
    exit 1
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial
apt() { "$@" -qq -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" -o APT::Sandbox::User="$(id -un)"; }
apt apt-get update
for package; do
    apt apt-get download "$package" && break
done
dpkg-deb --extract ./*.deb files
install -D "files/usr/bin/$program" "$prefix/bin/$program"
