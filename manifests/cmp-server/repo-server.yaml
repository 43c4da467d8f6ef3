apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-repo-server
spec:
  template:
    spec:
      containers:
        - name: tiphys
          command: [/var/run/argocd/argocd-cmp-server]
          args: null
          ports: null
          readinessProbe: null
          livenessProbe: null
          volumeMounts:
            - name: var-files
              mountPath: /var/run/argocd
