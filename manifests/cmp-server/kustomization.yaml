# Runs the stock argocd-cmp-server with the image's plugin.yaml, instead of `tiphys serve`.
# List it after `sidecar`. It has no probes or metrics, and caches only charts.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: repo-server.yaml
