# Runs the plugin `helmfile` beside argocd-repo-server.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - config.yaml
patches:
  - path: repo-server.yaml
  # The history is often most of an upload. This setting holds for every plugin.
  - patch: |
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: argocd-cmd-params-cm
      data:
        reposerver.plugin.tar.exclusions: .git/*
