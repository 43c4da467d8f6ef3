# Turns on discovery and force-namespace, as argo-cd-helmfile had them. List it after `sidecar`.
# Without discovery, its auto-detected apps would turn into empty directories and be pruned.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: repo-server.yaml
  # A config.yaml of your own replaces this one whole: copy the default into it.
  - patch: |
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: tiphys-config
      data:
        config.yaml: |
          defaults:
            force-namespace: "true"
