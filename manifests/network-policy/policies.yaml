apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tiphys-repo-server
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: argocd-repo-server
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - key: app.kubernetes.io/name
                operator: In
                values:
                  - argocd-server
                  - argocd-application-controller
                  - argocd-applicationset-controller
                  - argocd-notifications-controller
      ports:
        - port: 8081
    # The metrics of the repo-server and of the sidecar. Argo CD's own policy closes the second.
    - from:
        - namespaceSelector: {}
      ports:
        - port: 8084
        - port: 8086
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tiphys-redis
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: argocd-redis
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - key: app.kubernetes.io/name
                operator: In
                values: [argocd-server, argocd-repo-server, argocd-application-controller]
      ports:
        - port: 6379
