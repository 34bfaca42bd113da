#!/bin/sh
# Installs a conda environment file into a prefix, unless that very file is installed there already.
set -eu
environment=$1
prefix=$2
installed=$prefix/installed-environment.yml

cmp -s "$environment" "$installed" && exit 0

if command -v micromamba >/dev/null; then
    verb=create
    [ -d "$prefix/conda-meta" ] && verb=install
    micromamba "$verb" --yes --quiet --prefix "$prefix" --file "$environment"
elif conda=$(command -v mamba || command -v conda); then
    if [ -d "$prefix/conda-meta" ]; then
        "$conda" env update --quiet --prefix "$prefix" --file "$environment"
    else
        "$conda" env create --yes --quiet --prefix "$prefix" --file "$environment"
    fi
else
    cat >&2 <<'MESSAGE'
The tools (Rust, etcd, Kubernetes) come from conda-forge, and none of micromamba, mamba or conda is on PATH.
micromamba is a single file and needs no root. Install it as described at
    https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html
and run make again.
MESSAGE
    exit 1
fi
cp "$environment" "$installed"
