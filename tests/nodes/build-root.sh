#!/usr/bin/env bash
# build-root.sh ROOT: makes a node's root folder, with the images that it will import.
set -euo pipefail
root=$1
here=$(dirname "$0")
work=$root.work

# add FOLDER PROGRAM PLACE: copies a program and the libraries that it loads.
add() {
  local library
  install -D "$2" "$1/$3"
  for library in $(ldd "$2" 2>/dev/null | grep -o '/[^ ]*'); do
    case $library in
      */ld-linux*) install -D "$library" "$1/$library" ;;
      *) install -D "$library" "$1/usr/lib/${library##*/}" ;;
    esac
  done
}

add_busybox() {
  local applet
  add "$1" "$(command -v busybox)" bin/busybox
  for applet in $(busybox --list); do
    [ -e "$1/bin/$applet" ] || ln -s busybox "$1/bin/$applet"
  done
}

# pack FOLDER NAME CONFIG: writes the folder as an image, in the format of `docker save`.
pack() {
  local folder=$1 digest architecture
  architecture=$(uname -m | sed -e s/x86_64/amd64/ -e s/aarch64/arm64/)
  mkdir "$folder.image"
  tar --create --file "$folder.image/layer.tar" --directory "$folder" .
  digest=$(sha256sum "$folder.image/layer.tar" | cut -d' ' -f1)
  printf '{"architecture": "%s", "os": "linux", "config": %s, "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}' \
    "$architecture" "$3" "$digest" >"$folder.image/config.json"
  printf '[{"Config": "config.json", "RepoTags": ["%s"], "Layers": ["layer.tar"]}]' "$2" >"$folder.image/manifest.json"
  tar --create --file "$root/images/${folder##*/}.tar" --directory "$folder.image" layer.tar config.json manifest.json
}

mkdir -p "$root"/{dev,etc/cni/net.d,etc/containerd,images,old,proc,run,sys,tmp,var/lib/kubelet,var/log}
add_busybox "$root"
for program in containerd containerd-shim-runc-v2 ctr kubelet runc; do
  add "$root" "$(command -v "$program")" "usr/bin/$program"
done
for plugin in bridge host-local loopback; do
  add "$root" "/usr/lib/cni/$plugin" "opt/cni/bin/$plugin"
done
install "$here/init.sh" "$root/init"
cp "$here/containerd.toml" "$root/etc/containerd/config.toml"
cp "$here/kubelet.yaml" "$root/etc/kubelet.yaml"
echo 'root:x:0:0::/:/bin/sh' >"$root/etc/passwd"
echo '127.0.0.1 localhost' >"$root/etc/hosts"
touch "$root/etc/resolv.conf"
# A node cannot write to cgroups. Only a runc that takes itself to be rootless does without them.
printf '#!/bin/sh\nexec runc --rootless=true "$@"\n' >"$root/usr/bin/runc-without-cgroups"
chmod +x "$root/usr/bin/runc-without-cgroups"

add_busybox "$work/busybox"
pack "$work/busybox" localhost/busybox:v1 '{"Env": ["PATH=/bin"], "Cmd": ["sleep", "86400"]}'

add "$work/no-shell" "$(command -v busybox)" bin/busybox
pack "$work/no-shell" localhost/no-shell:v1 '{}'

cp "$here/../../dist/usher-image.tar" "$root/images"
# The last release had no image of its own.
add "$work/released" "$here/../../target/released/usher" usr/local/bin/usher
pack "$work/released" localhost/usher:released '{"Entrypoint": ["/usr/local/bin/usher"], "User": "65534:65534"}'
rm -r "$work"
