# The plugin without a sidecar, for Argo CD before 2.8; later versions ignore this entry.
# It runs in the repo-server's container, so its keys come from `wrapper-keys`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: repo-server.yaml
  - patch: |
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: argocd-cm
      data:
        configManagementPlugins: |
          - name: helmfile
            generate:
              command: [tiphys, generate]
