apiVersion: v1
kind: ConfigMap
metadata:
  name: tiphys-config
  labels:
    app.kubernetes.io/name: tiphys
    app.kubernetes.io/part-of: argocd
data:
  # Edits take effect without a restart.
  config.yaml: |
    # Until `projects` is set, every AppProject may use every key that the sidecar can.
    # projects:
    #   payments:
    #     kmsKeys: ["arn:aws:kms:eu-west-1:111122223333:key/*"]
