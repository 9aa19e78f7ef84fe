#!/usr/bin/env bash
# Builds what the end-to-end tests run, from Debian's packages and with no container tool.
#
#   build.sh fetch                              download and unpack the packages; print where
#   build.sh images OUT ARCHIVE TAG             write OUT/images/*.tar: restamp's ARCHIVE, and the apps'
#   build.sh initramfs OUT KUBELET KUBECONFIG   write OUT/kernel and OUT/initramfs, with those images
set -euo pipefail
shopt -s inherit_errexit

HERE=$(cd "$(dirname "$0")" && pwd)
readonly HERE
readonly DEBS=${RESTAMP_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/restamp/tools}/debian-node
readonly PACKAGES=(containerd runc libseccomp2 containernetworking-plugins busybox-static nginx)
readonly MODULES=(virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci
  failover net_failover virtio_net overlay veth)

die() {
  echo "build.sh: $*" >&2
  exit 1
}

# Unpacked, never installed: none of these programs may run on this machine.
fetch() {
  if [[ ! -e $DEBS/.unpacked ]]; then
    command -v apt-get >/dev/null || die "the test images and the node are made from Debian's packages: run this on Debian"
    local kernel deb
    kernel=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2 }') || true
    [[ -n $kernel ]] || die "apt knows no linux-image-amd64: run apt-get update"
    rm -rf "$DEBS"
    mkdir -p "$DEBS"
    (cd "$DEBS" && apt-get download --quiet=2 "$kernel" "${PACKAGES[@]}") >&2
    for deb in "$DEBS"/*.deb; do
      dpkg-deb --extract "$deb" "$DEBS"
      rm "$deb"
    done
    touch "$DEBS/.unpacked"
  fi
  echo "$DEBS"
}

unpacked() {
  find "$DEBS" -type f -path "*$1" -print -quit | grep . || die "the packages hold no $1"
}

# Copies PROGRAM to PATH under ROOT, with the libraries that it needs.
add() {
  local root=$1 path=$2 program=$3 library
  install -D -m 755 "$program" "$root$path"
  for library in $(LD_LIBRARY_PATH=$DEBS/usr/lib/x86_64-linux-gnu ldd "$program" 2>/dev/null | grep -o '/[^ ]*' || true); do
    case $library in
      */ld-linux*) install -D "$library" "$root/lib64/${library##*/}" ;;
      *) install -D "$library" "$root/lib/x86_64-linux-gnu/${library##*/}" ;;
    esac
  done
}

add_busybox() {
  local root=$1 busybox applet
  busybox=$(unpacked bin/busybox)
  add "$root" /bin/busybox "$busybox"
  for applet in $("$busybox" --list); do
    [[ $applet == busybox ]] || ln -s busybox "$root/bin/$applet"
  done
}

# Packs ROOT as a one-layer image.
pack() {
  local out=$1 root=$2 name=$3 user=$4 entrypoint=$5 work layer
  work=$(mktemp -d -p "$out")
  chmod -R a+rX "$root"
  tar --create --owner=0 --group=0 --file "$work/layer.tar" --directory "$root" .
  layer=$(sha256sum "$work/layer.tar" | cut -d ' ' -f 1)
  cat >"$work/config.json" <<JSON
{"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": ["sha256:$layer"]},
 "config": {"User": "$user", "Env": ["PATH=/bin"], "Entrypoint": $entrypoint}}
JSON
  echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$name\"], \"Layers\": [\"layer.tar\"]}]" >"$work/manifest.json"
  tar --create --file "$out/images/${name%:*}.tar" --directory "$work" manifest.json config.json layer.tar
  rm -rf "$work"
}

images() {
  local out=$1 restamp=$2 tag=$3 root=$1/root
  local nginx='["nginx", "-e", "stderr", "-c", "/etc/app/nginx.conf"]'
  mkdir -p "$out/images"

  cp "$restamp" "$out/images/restamp.tar"
  add "$root" /bin/nginx "$(unpacked bin/nginx)"
  pack "$out" "$root" "restamp-e2e-no-shell:$tag" 101:101 "$nginx"
  add_busybox "$root"
  pack "$out" "$root" "restamp-e2e-nginx:$tag" 101:101 "$nginx"
  rm -rf "$root"
}

initramfs() {
  local out=$1 kubelet=$2 kubeconfig=$3 root=$1/root name file
  add_busybox "$root"
  pack "$out" "$root" pause:e2e 65535 '["sleep", "2147483647"]'

  for name in containerd containerd-shim-runc-v2 ctr runc; do
    add "$root" "/bin/$name" "$(unpacked "bin/$name")"
  done
  for name in ptp host-local loopback; do
    add "$root" "/opt/cni/bin/$name" "$DEBS/usr/lib/cni/$name"
  done
  add "$root" /bin/kubelet "$kubelet"
  for name in "${!MODULES[@]}"; do
    # Some kernels have a module built in.
    file=$(find "$DEBS" -name "${MODULES[name]}.ko*" -print -quit)
    [[ -z $file ]] || install -D "$file" "$root/modules/$((10 + name))-${file##*/}"
  done
  install -D "$kubeconfig" "$root/etc/kubeconfig"
  install -m 755 "$HERE/init.sh" "$root/init"
  mv "$out/images" "$root/images"

  cp "$(unpacked '/vmlinuz-*')" "$out/kernel"
  (cd "$root" && find . | bin/busybox cpio -o -H newc -R 0:0) >"$out/initramfs"
  rm -rf "$root"
}

case ${1:-} in
  fetch | images | initramfs) "$@" ;;
  *) die "usage: build.sh fetch | images OUT ARCHIVE TAG | initramfs OUT KUBELET KUBECONFIG" ;;
esac
