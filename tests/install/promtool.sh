#!/usr/bin/env bash
# Prints the path of promtool: the one on PATH, or else one unpacked from this system's apt archive.
#
# conda-forge's Prometheus comes without it. apt keeps its lists in a folder of ours, so this needs no root.
set -euo pipefail

readonly CACHE=${RESTAMP_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/restamp/tools}

command -v promtool && exit
if [[ ! -x $CACHE/promtool ]]; then
  if ! command -v apt-get >/dev/null; then
    echo "promtool.sh: put promtool on PATH; it comes with every release of Prometheus" >&2
    exit 1
  fi
  mkdir -p "$CACHE"
  work=$(mktemp -d "$CACHE/apt.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  cd "$work"
  mkdir -p lists/partial cache
  apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache" -o "APT::Sandbox::User=$(id -un)")
  echo "Unpacking promtool into $CACHE" >&2
  # One broken source among several is no reason to stop; the download will tell.
  "${apt[@]}" update >&2 || true
  # It has had a package of its own since Debian 13.
  "${apt[@]}" download promtool 2>/dev/null || "${apt[@]}" download prometheus >&2
  dpkg-deb --extract ./*.deb files
  mv files/usr/bin/promtool "$CACHE/promtool"
fi
echo "$CACHE/promtool"
