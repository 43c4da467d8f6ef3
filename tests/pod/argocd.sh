# shellcheck shell=bash
# Argo CD. The repo-server is a pod with the shipped components; the rest are processes of the node.

install_argocd() {
  local kind
  kubectl create namespace argocd >/dev/null
  kubectl create namespace apps >/dev/null
  kubectl label namespace argocd pod-security.kubernetes.io/enforce=restricted >/dev/null
  for kind in Application AppProject; do
    kubectl create --filename - >/dev/null <<END
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: ${kind,,}s.argoproj.io}
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: $kind, plural: ${kind,,}s}
  versions:
    - {name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
END
  done
  await "Argo CD's kinds" kubectl get applications,appprojects
  new_key

  cp -r "$CHECKOUT/manifests" .
  cp "$CHECKOUT"/tests/pod/*.yaml "$CHECKOUT/tests/it/install/stand-in/argocd.yaml" manifests/install/
  cat >manifests/install/kustomization.yaml <<'END'
namespace: argocd
resources: [argocd.yaml, settings.yaml]
components: [../sidecar, ../keys/age, ../git-credentials]
labels: [{pairs: {app.kubernetes.io/part-of: argocd}}]
images:
  - {name: tiphys, newName: pod.invalid/tiphys, newTag: test}
  - {name: argocd, newName: pod.invalid/argocd, newTag: test}
patches:
  - path: repo-server.yaml
  - patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: argocd-image-updater-controller}, $patch: delete}'
  # Hooks may read both volumes, so only what the sidecar hides in them is out of reach.
  - patch: |
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: tiphys-config}
      data: {config.yaml: "readPaths: [/config, /keys]", notes: first}
END
  kustomize build manifests/install | kubectl apply --server-side --filename - >/dev/null

  git init --quiet --initial-branch main repo
  daemon redis redis-server --bind "$NODE" --protected-mode no --save ''
  daemon git git daemon --listen="$NODE" --export-all --base-path="$WORK" "$WORK/repo"
  await "the repo-server" kubectl rollout status deploy/argocd-repo-server --timeout 10s
  daemon controller env ARGOCD_BINARY_NAME=argocd-application-controller ARGOCD_FAKE_IN_CLUSTER=true \
    argocd --repo-server 10.96.0.81:8081 --redis "$NODE:6379" --repo-server-timeout-seconds 600 --app-resync 3600
}

# Gives the sidecar a new age key instead of its old one.
new_key() {
  rm -f keys.txt
  age-keygen --output keys.txt 2>/dev/null
  kubectl create secret generic tiphys-age --from-file keys.txt --dry-run=client --output yaml |
    kubectl apply --filename - >/dev/null
}

# encrypt FILE TEXT
encrypt() {
  echo "$2" >"$1"
  sops --encrypt --in-place --age "$(age-keygen -y keys.txt)" "$1"
}

commit() {
  git -C repo add --all
  git -C repo -c user.name=Test -c user.email=test@example.com commit --quiet --message Change
}

# application NAME PATH: prints it.
application() {
  cat <<END
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: $1}
spec:
  project: default
  destination: {server: "https://kubernetes.default.svc", namespace: apps}
  source: {repoURL: "git://$NODE/repo", targetRevision: main, path: $2, plugin: {name: helmfile}}
END
}

# applications FILTER [NAME]...: whether jq's FILTER holds for those, or for all.
applications() {
  kubectl get applications "${@:2}" --output json | jq --exit-status "(.items // [.]) | all($1)"
}

# Asks for a comparison with the last commit.
ask_refresh() {
  kubectl annotate application "$@" --overwrite argocd.argoproj.io/refresh=normal >/dev/null
}

# Waits until these apps, or all, have been compared, and fails if one has an error.
await_comparison() {
  await "a comparison" applications '.status.reconciledAt and (.metadata.annotations["argocd.argoproj.io/refresh"] | not)' "$@"
  applications '.status.conditions | not' "$@" >/dev/null ||
    fail "$(kubectl get applications --output 'jsonpath={.items[*].status.conditions[*].message}')"
}

sync_app() {
  ask_refresh "$1"
  await_comparison "$1"
  kubectl patch application "$1" --type merge --patch '{"operation": {"sync": {}}}' >/dev/null
  await "a sync" applications '.operation | not' "$1"
  applications '.status.operationState.phase == "Succeeded"' "$1" >/dev/null ||
    fail "$(kubectl get application "$1" --output 'jsonpath={.status.operationState.message}')"
}
