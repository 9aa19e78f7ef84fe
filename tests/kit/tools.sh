#!/usr/bin/env bash
# Prints the path of each named tool, first installing it from conda-forge if it is absent.
#
#   tests/kit/tools.sh etcd kube-apiserver
#
# etcd, kubectl and the Kubernetes servers are taken from KUBEBUILDER_ASSETS or PATH if they are there.
# The cache is RESTAMP_TOOLS, or ~/.cache/restamp/tools. Nothing needs root; callers may run at once.
set -euo pipefail

readonly RATTLER=py-rattler==0.22.0
readonly CACHE=${RESTAMP_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/restamp/tools}

# tool, conda-forge package, version, and where the package puts it if that is not bin/TOOL.
readonly TABLE='
etcd                          etcd                          3.4.16
kube-apiserver                kubernetes-server             1.34.3
kube-controller-manager       kubernetes-server             1.34.3
kube-scheduler                kubernetes-server             1.34.3
kubectl                       kubernetes-client             1.34.3
kubelet                       kubernetes-node               1.34.3
helm                          kubernetes-helm               4.2.0
kustomize                     kustomize                     5.8.1
tofu                          opentofu                      1.11.5
terraform-plugins             terraform-provider-kubernetes 3.1.0  plugins
prometheus                    prometheus                    2.34.0
oras                          oras                          1.2.3
chrt                          util-linux                    2.42.2
shellcheck                    shellcheck                    0.11.0
actionlint                    actionlint                    1.7.12
cargo-clippy                  rust                          1.95.0
'

die() {
  echo "tools.sh: $*" >&2
  exit 1
}

# Installs SPEC into PREFIX with PyPI's py-rattler, a conda client that needs only Python.
create_with_rattler() {
  local prefix=$1 spec=$2 library=$CACHE/$RATTLER
  command -v python3 >/dev/null || die "cannot install $spec: put micromamba or python3 on PATH"
  if [[ ! -e $library/.installed ]]; then
    python3 -m pip install --quiet --disable-pip-version-check --upgrade --target "$library" "$RATTLER" ||
      die "pip could not install $RATTLER: install pip, or put micromamba on PATH"
    touch "$library/.installed"
  fi
  PYTHONPATH=$library python3 - "$prefix" "$spec" <<'PYTHON'
import asyncio, os, sys, rattler

async def create(prefix: str, spec: str) -> None:
    host = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [spec], virtual_packages=host)
    await rattler.install(records, prefix, show_progress=False)
    os._exit(0)  # Its worker threads can crash an interpreter that is shutting down.

asyncio.run(create(*sys.argv[1:]))
PYTHON
}

create() {
  local prefix=$1 spec=$2 client
  for client in micromamba mamba conda; do
    if command -v "$client" >/dev/null; then
      "$client" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$spec"
      return
    fi
  done
  create_with_rattler "$prefix" "$spec"
}

# Runs in a subshell, whose end releases the lock.
install() (
  local prefix=$1 spec=$2
  mkdir -p "$CACHE"
  exec 9>"$CACHE/.lock"
  if command -v flock >/dev/null; then
    flock 9
  else
    perl -e 'open my $lock, ">&=", 9 or die $!; flock $lock, 2 or die $!' # macOS has no flock(1).
  fi
  [[ -e $prefix/.installed ]] && return
  echo "Installing $spec from conda-forge into $CACHE" >&2
  rm -rf "$prefix"
  create "$prefix" "$spec" >&2 </dev/null
  touch "$prefix/.installed"
)

locate() {
  local tool=$1 package version path prefix
  read -r _ package version path < <(awk -v tool="$tool" '$1 == tool' <<<"$TABLE") ||
    die "unknown tool '$tool'; these are known: $(awk 'NF { printf "%s ", $1 }' <<<"$TABLE")"
  case $tool in
    # Any control plane will do. The other tools' behaviour is under test, so their versions are fixed.
    etcd | kube-* | kubectl)
      if [[ -n ${KUBEBUILDER_ASSETS:-} && -x $KUBEBUILDER_ASSETS/$tool ]]; then
        echo "$KUBEBUILDER_ASSETS/$tool"
        return
      fi
      # A kubectl that came without an API server may be too far from ours in version.
      if [[ $tool != kubectl ]] || command -v kube-apiserver >/dev/null; then
        command -v "$tool" && return
      fi
      ;;
  esac
  prefix=$CACHE/$package-$version
  if [[ ! -e $prefix/.installed ]]; then install "$prefix" "$package=$version"; fi
  path=$prefix/${path:-bin/$tool}
  [[ -e $path ]] || die "$package $version has no $path"
  echo "$path"
}

(($#)) || die "usage: tools.sh TOOL..."
for tool in "$@"; do
  locate "$tool"
done
