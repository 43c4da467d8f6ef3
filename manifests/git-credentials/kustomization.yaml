# For `git::` sources: the socket that gives an app's git password, and Argo CD's known hosts and CAs.
# Only projects with `gitCredentials: true` in the configuration file get them.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: repo-server.yaml
