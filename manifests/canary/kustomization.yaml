# Runs Tiphys as the plugin `tiphys`, beside argo-cd-helmfile, for the apps that name it.
# List it after `sidecar`, instead of `migrate`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: repo-server.yaml
  # A config.yaml of your own replaces this one whole: copy the defaults into it.
  - patch: |
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: tiphys-config
      data:
        config.yaml: |
          defaults:
            force-namespace: "true"
            skip-crds: "true"
            helm-version: "3"
  # The old plugin's helmfiles may ask git, so uploads keep .git.
  - patch: |
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: argocd-cmd-params-cm
      data:
        reposerver.plugin.tar.exclusions: null
