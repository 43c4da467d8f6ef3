# Lets the sidecar ask the repo-server for an app's HTTPS git password, for `git::` sources.
# Only projects with `gitCredentials: true` in the configuration file get it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: repo-server.yaml
