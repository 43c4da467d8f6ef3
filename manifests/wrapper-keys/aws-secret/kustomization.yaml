# Gives the helm wrapper the ~/.aws files of a Secret; `config` may be left out:
#   kubectl -n argocd create secret generic tiphys-aws --from-file=credentials --from-file=config
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: repo-server.yaml
