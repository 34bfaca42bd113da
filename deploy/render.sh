#!/usr/bin/env bash
# Writes the plain manifests from the Helm chart, into the given folder or beside this script.
set -euo pipefail
deploy=$(cd "$(dirname "$0")" && pwd)
out=${1:-$deploy}
notice="# Written by deploy/render.sh from the Helm chart. Change the chart, and run \`make manifests\`."

render() {
  local template=$1 namespace=$2
  shift 2
  helm template usher "$deploy/chart" --kube-version 1.34.0 --namespace "$namespace" \
    --show-only "templates/$template.yaml" "$@" | sed -e '/^# Source: /d' -e '/^$/d'
}

for template in rbac controller admission; do
  { echo "$notice" && render "$template" system-upgrade; } >"$out/$template.yaml"
done
