# Gives native Helm apps encrypted value files, through the image of `--target repo-server`.
# Name that image under `images:` as `tiphys-repo-server`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: repo-server.yaml
  # Lets value files be listed as secrets://FILE. The other two are the defaults.
  - patch: |
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: argocd-cm
      data:
        helm.valuesFileSchemes: secrets, https, http
