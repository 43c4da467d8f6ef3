apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: tiphys
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: argocd-repo-server
  podMetricsEndpoints:
    - port: tiphys-http
      path: /metrics
