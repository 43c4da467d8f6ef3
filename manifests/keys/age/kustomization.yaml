# Gives the sidecar the age identities of a Secret:
#   kubectl -n argocd create secret generic tiphys-age --from-file=keys.txt
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: repo-server.yaml
