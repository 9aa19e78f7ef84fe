#!/usr/bin/env bash
# Packs a static binary as an OCI archive, with no container engine. It holds what the Dockerfile's image does.
#
#   manifests/image.sh BINARY VERSION ARCHIVE
set -euo pipefail

binary=$(realpath "$1")
version=$2
archive=$(realpath "$3")
cd "$(dirname "$0")/.."
oras=$(tests/kit/tools.sh oras)

case $(uname -m) in
  x86_64) architecture=amd64 ;;
  aarch64) architecture=arm64 ;;
  *) echo "image.sh: build on Linux, on amd64 or arm64" >&2 && exit 1 ;;
esac

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
install -D -m 755 "$binary" "$work/root/restamp"
install -m 644 LICENSE "$work/root/LICENSE"
cd "$work"

# With no times and no owners in it, the same binary always gives the same digest.
tar --create --owner=0 --group=0 --numeric-owner --mtime=@0 --file layer.tar --directory root LICENSE restamp
cat >config.json <<JSON
{
  "architecture": "$architecture", "os": "linux",
  "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum layer.tar | cut -d ' ' -f 1)"]},
  "config": {
    "User": "65532:65532", "Entrypoint": ["/restamp"], "Cmd": ["serve"],
    "ExposedPorts": {"8443/tcp": {}, "8080/tcp": {}},
    "Labels": {"org.opencontainers.image.title": "restamp", "org.opencontainers.image.licenses": "Apache-2.0"}
  }
}
JSON
gzip --no-name layer.tar

# containerd imports the archive under the second annotation, which is what `restamp:VERSION` means to a kubelet.
"$oras" push --oci-layout "layout:$version" \
  --annotation org.opencontainers.image.created=1970-01-01T00:00:00Z \
  --annotation "io.containerd.image.name=docker.io/library/restamp:$version" \
  --config config.json:application/vnd.oci.image.config.v1+json \
  layer.tar.gz:application/vnd.oci.image.layer.v1.tar+gzip >/dev/null
tar --create --file "$archive" --directory layout oci-layout index.json blobs
echo "Wrote $archive"
