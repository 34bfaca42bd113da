#!/usr/bin/env bash
# image.sh OUT NAME:TAG ARCH=FOLDER...: writes an OCI image archive, with each folder as the only layer for its architecture.
set -euo pipefail
out=$1 name=$2
shift 2
layout=$(mktemp -d)
trap 'rm -rf "$layout"' EXIT
mkdir -p "$layout/blobs/sha256"
oci=application/vnd.oci.image

# The same files give the same bytes.
archive() { tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=a+rX,go-w "$@"; }
digest() { sha256sum | cut -d' ' -f1; }

# Stores standard input, and prints the fields that describe it.
blob() {
  local file sum
  file=$(mktemp -p "$layout")
  cat >"$file"
  sum=$(digest <"$file")
  printf '"mediaType": "%s", "digest": "sha256:%s", "size": %d' "$oci.$1" "$sum" "$(wc -c <"$file")"
  mv "$file" "$layout/blobs/sha256/$sum"
}

manifests=''
for pair in "$@"; do
  platform="\"architecture\": \"${pair%%=*}\", \"os\": \"linux\"" folder=${pair#*=}
  layer=$(archive --directory "$folder" . | gzip --no-name | blob layer.v1.tar+gzip)
  config=$(blob config.v1+json <<JSON
{$platform, "config": {"Entrypoint": ["/usr/local/bin/usher"], "User": "65534:65534", "Env": ["PATH=/usr/local/bin"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(archive --directory "$folder" . | digest)"]}}
JSON
  )
  manifest=$(blob manifest.v1+json <<<"{\"schemaVersion\": 2, \"mediaType\": \"$oci.manifest.v1+json\", \"config\": {$config}, \"layers\": [{$layer}]}")
  manifests+="${manifests:+, }{$manifest, \"platform\": {$platform}}"
done

index() { echo "{\"schemaVersion\": 2, \"mediaType\": \"$oci.index.v1+json\", \"manifests\": [$1]}"; }
image=$(index "$manifests" | blob index.v1+json)
index "{$image, \"annotations\": {\"io.containerd.image.name\": \"$name\", \"org.opencontainers.image.ref.name\": \"${name##*:}\"}}" >"$layout/index.json"
echo '{"imageLayoutVersion": "1.0.0"}' >"$layout/oci-layout"
archive --file "$out" --directory "$layout" oci-layout index.json blobs
