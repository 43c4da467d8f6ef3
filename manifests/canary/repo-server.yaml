apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-repo-server
spec:
  template:
    spec:
      containers:
        - name: tiphys
          env:
            - name: TIPHYS_PLUGIN_NAME
              value: tiphys
