# Keeps an ECR token in the Secret ecr-token, for `credentials: secret:argocd/ecr-token#creds`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - access.yaml
  - cronjob.yaml
