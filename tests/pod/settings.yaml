apiVersion: v1
kind: Service
metadata: { name: argocd-repo-server }
spec:
  clusterIP: 10.96.0.81
  selector: { app.kubernetes.io/name: argocd-repo-server }
  ports: [{ port: 8081 }]
---
apiVersion: v1
kind: ConfigMap
metadata: { name: argocd-ssh-known-hosts-cm }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: argocd-tls-certs-cm }
---
apiVersion: v1
kind: Secret
metadata: { name: argocd-secret }
stringData: { server.secretkey: not-secret }
---
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata: { name: default }
spec:
  sourceRepos: ["*"]
  destinations: [{ server: "*", namespace: "*" }]
