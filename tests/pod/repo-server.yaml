# Makes the stand-in for Argo CD's manifests run: a repo-server as confined as Argo CD's own.
apiVersion: apps/v1
kind: Deployment
metadata: { name: argocd-repo-server }
spec:
  template:
    spec:
      automountServiceAccountToken: false
      initContainers:
        - name: copyutil
          $patch: delete
      containers:
        - name: argocd-repo-server
          # There is no DNS. Redis runs on the node.
          args: [argocd, --redis, "10.88.0.1:6379"]
          env:
            - { name: ARGOCD_BINARY_NAME, value: argocd-repo-server }
            - { name: ARGOCD_GPG_ENABLED, value: "false" }
            - { name: ARGOCD_REPO_SERVER_PLUGIN_TAR_EXCLUSIONS, valueFrom: { configMapKeyRef: { name: argocd-cmd-params-cm, key: reposerver.plugin.tar.exclusions } } }
            - { name: AWS_EC2_METADATA_DISABLED, value: "true" }
          readinessProbe:
            httpGet: { path: /healthz, port: 8084 }
            timeoutSeconds: 5
          securityContext: { readOnlyRootFilesystem: true }
        - name: tiphys
          env:
            - { name: AWS_EC2_METADATA_DISABLED, value: "true" }
