#!/usr/bin/env bash
# Runs all that `cargo test --workspace` runs, but TEST_BINARIES test binaries at a time.
#
# Cargo runs one binary after another, so the cores idle while each starts its control plane and
# while its last test waits for a timer. A binary's output is printed whole when it ends.
# With --no-run it only builds them.
set -euo pipefail
cd "$(dirname "$0")/../.."

read -ra cargo <<<"${CARGO:-cargo}"
# These start first, in this order, so that the run does not end with one of them alone.
readonly SLOWEST='install pacing pinning cli gitops running soak holdings rollouts kinds reload admission switching upgrade'

logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT
export logs

# Builds some tests, and prints each binary's name, package folder and path, a line for each.
build() {
  local text='"([^"]*)"'
  "${cargo[@]}" test --workspace --locked --no-run --message-format=json-render-diagnostics "$@" |
    sed -nE '/"profile":\{[^}]*"test":true/ s|.*"manifest_path":"([^"]*)/Cargo.toml".*"name":'"$text"'.*"executable":'"$text"'.*|\2\t\1\t\3|p'
}

slowest_first() {
  awk -F '\t' -v slowest=" $SLOWEST " '{ at = index(slowest, " " $1 " "); print (at ? at : length(slowest)) "\t" $0 }' |
    sort -k 1,1n -k 2 | cut -f 2-
}

# run NAME FOLDER COMMAND...
run() {
  local name=$1 folder=$2 log status=0
  shift 2
  log=$(mktemp -p "$logs")
  echo "     Running $name" >"$log"
  (cd "$folder" && "$@") >>"$log" 2>&1 </dev/null || status=$?
  ((status == 0)) || echo "  $name (exit status $status)" >>"$logs/failed"
  flock "$logs" cat "$log"
}
export -f run

# Optimising restamp a second time, for its unit tests, would take ten times as long as they run.
binaries=$(build --bins --test '*' --example bench &&
  build --lib --config 'profile.dev.package.restamp.opt-level=0')
[[ -n $binaries ]] || {
  echo "suite.sh: cargo listed no test binary" >&2
  exit 1
}
[[ ${1:-} != --no-run ]] || exit 0

# Dozens of processes share the cores, and each would preempt the others whenever it woke. As batch
# jobs with a long time slice they keep their caches warm. Linux takes the slice from 6.12 on.
chrt=$(tests/kit/tools.sh chrt)
slowest_first <<<"$binaries" | tr '\t' '\n' |
  "$chrt" --batch --sched-runtime 20000000 0 \
    xargs -d '\n' -n 3 -P "${TEST_BINARIES:-4}" bash -c 'run "$@"' run
# Last, since cargo may have to wait for another build, such as the linter's in .ci/run.
run doc-tests . "${cargo[@]}" test --workspace --locked --doc

if [[ -e $logs/failed ]]; then
  echo "error: these failed:" >&2
  cat "$logs/failed" >&2
  exit 1
fi
echo "All tests passed in $SECONDS s."
