# Gives native Helm apps encrypted value files on the stock Argo CD image: an init container
# copies the helm wrapper into a volume.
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
