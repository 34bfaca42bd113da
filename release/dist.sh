#!/usr/bin/env bash
# dist.sh TOOLS IMAGE ARCH...: fills dist/ with a release whose chart and manifest name the image's repository IMAGE.
set -euo pipefail
tools=$1 image=$2
shift 2
cd "$(dirname "$0")/.."
if ! [[ $image =~ ^[a-z0-9][a-z0-9.:_-]*(/[a-z0-9._-]+)+$ ]]; then
  echo "IMAGE is \"$image\": give a repository in lower case and with no tag, such as registry.example.com/usher." >&2
  exit 2
fi
version=$(sed -n 's/^appVersion: //p' deploy/chart/Chart.yaml)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/dist"

layers=()
for arch in "$@"; do
  release/binary.sh "$arch" "$tools/$arch" "$work/$arch/usr/local/bin/usher"
  cp "$work/$arch/usr/local/bin/usher" "$work/dist/usher-linux-$arch"
  # Not under /etc, where the chart mounts the node's.
  install -D -m 644 "$tools/$arch/ssl/cacert.pem" "$work/$arch/usr/share/usher/ca-certificates.crt"
  layers+=("$arch=$work/$arch")
done
release/image.sh "$work/dist/usher-image.tar" "$image:$version" "${layers[@]}"

name_image="s|localhost/usher|$image|"
sed "$name_image" deploy/usher.yaml >"$work/dist/usher.yaml"
cp deploy/rancher.yaml "$work/dist"
cp -R deploy/chart "$work/chart"
sed --in-place "$name_image" "$work/chart/values.yaml"
helm package "$work/chart" --destination "$work/dist" >/dev/null

(cd "$work/dist" && sha256sum -- * >../SHA256SUMS && mv ../SHA256SUMS .)
rm -rf dist
mv "$work/dist" dist
ls -lh dist
