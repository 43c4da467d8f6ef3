# For IRSA and EKS Pod Identity. The role belongs to the pod's service account, so EKS would hand
# its token to every container. This keeps it from Argo CD's own; add other plugins' sidecars to the list.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: repo-server.yaml
