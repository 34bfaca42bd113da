#!/bin/sh
# Puts promtool into PREFIX/bin unless there is one on PATH. conda-forge has none, so it is taken out of
# Debian's or Ubuntu's package. Nothing is installed on the system, and it needs no root.
set -eu
prefix=$1

command -v promtool >/dev/null && exit 0
if ! command -v apt-get >/dev/null; then
    echo "promtool is not on PATH. It comes with Prometheus: install your system's package of that." >&2
    exit 1
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial
apt() { "$@" -qq -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" -o APT::Sandbox::User="$(id -un)"; }
apt apt-get update
# Newer releases have a package for it alone.
apt apt-get download promtool 2>/dev/null || apt apt-get download prometheus
dpkg-deb --extract ./*.deb files
install -D files/usr/bin/promtool "$prefix/bin/promtool"
