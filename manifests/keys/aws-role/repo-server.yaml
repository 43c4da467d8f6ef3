apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-repo-server
spec:
  template:
    metadata:
      annotations:
        eks.amazonaws.com/skip-containers: argocd-repo-server,copyutil,tiphys-tools
