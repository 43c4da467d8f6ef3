# For IRSA and EKS Pod Identity, when the helm wrapper needs the role too. Use it instead of
# `keys/aws-role`. Every native Helm app of every project can then use the role's keys.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: repo-server.yaml
