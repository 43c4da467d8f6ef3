# Only Argo CD may reach Redis, which holds rendered Secrets, and the repo-server, which renders for
# whatever project its caller names. Policies add up, so these go well with Argo CD's own.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - policies.yaml
