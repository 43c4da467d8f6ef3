# Stands in for Argo CD's and Image Updater's install manifests: only what the components touch.
apiVersion: v1
kind: ServiceAccount
metadata: { name: argocd-repo-server }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: argocd-cm }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: argocd-cmd-params-cm }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: argocd-repo-server }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: argocd-repo-server }
  template:
    metadata:
      labels: { app.kubernetes.io/name: argocd-repo-server }
    spec:
      serviceAccountName: argocd-repo-server
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        - name: copyutil
          image: argocd
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
      containers:
        - name: argocd-repo-server
          image: argocd
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: plugins, mountPath: /home/argocd/cmp-server/plugins }
      volumes:
        - { name: tmp, emptyDir: {} }
        - { name: plugins, emptyDir: {} }
        - { name: var-files, emptyDir: {} }
        - { name: ssh-known-hosts, configMap: { name: argocd-ssh-known-hosts-cm } }
        - { name: tls-certs, configMap: { name: argocd-tls-certs-cm } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: argocd-image-updater-controller }
spec:
  selector:
    matchLabels: { control-plane: argocd-image-updater-controller }
  template:
    metadata:
      labels: { control-plane: argocd-image-updater-controller }
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: argocd-image-updater-controller
          image: argocd-image-updater
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
