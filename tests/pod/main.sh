# shellcheck shell=bash
# Process 1 of the node that scripts/pod makes.
set -euo pipefail
if [ $$ != 1 ]; then
  echo "Run make pod: outside its namespaces, this would change the machine's mounts." >&2
  exit 1
fi

CHECKOUT=$PWD
TOOLS=$CHECKOUT/.tools
UNPACKED=$TOOLS/pod/root
NODE=10.88.0.1
export PATH=$WORK/bin:$UNPACKED/usr/bin:$TOOLS/test/bin:$TOOLS/base/bin:$PATH:/usr/sbin:/sbin
export HOME=$WORK KUBECONFIG=$WORK/kubeconfig AWS_EC2_METADATA_DISABLED=true SOPS_DISABLE_VERSION_CHECK=1
cd "$WORK"
mkdir bin lib log

say() {
  printf '%4d s  %s\n' "$SECONDS" "$*"
}

fail() {
  echo "FAILED: $*" >&2
  kubectl get pods --output wide >&2 || true
  kubectl logs deploy/argocd-repo-server --container tiphys --tail 20 >&2 || true
  echo "Set POD_LOGS to a directory to keep the node's logs." >&2
  exit 1
}

# expect WHAT WANTED FOUND
expect() {
  [ "$2" = "$3" ] || fail "$1: wanted '$2', found '$3'"
  say "ok: $1"
}

# await WHAT COMMAND...: repeats the command until it succeeds, for at most ten minutes.
await() {
  local end=$((SECONDS + 600))
  until "${@:2}" >"$WORK/log/await" 2>&1; do
    ((SECONDS < end)) || fail "gave up waiting for $1: $(tail -n 5 "$WORK/log/await")"
    sleep 2
  done
}

# daemon NAME COMMAND...
daemon() {
  "${@:2}" >"$WORK/log/$1" 2>&1 &
}

# shellcheck source=tests/pod/node.sh
. "$CHECKOUT/tests/pod/node.sh"
# shellcheck source=tests/pod/images.sh
. "$CHECKOUT/tests/pod/images.sh"
# shellcheck source=tests/pod/argocd.sh
. "$CHECKOUT/tests/pod/argocd.sh"
# shellcheck source=tests/pod/checks.sh
. "$CHECKOUT/tests/pod/checks.sh"

isolate
start_containerd
import_images
say "the images are imported"
start_kubernetes
say "the node is ready"
install_argocd
say "the pod is ready"
check_sync_and_rotation
check_recordings
check_memory
check_rollout
say "all passed"
