Pulled: example.com/web:1.0.0
---
# Source: web/templates/all.yaml
apiVersion: old/v1
kind: Deployment
metadata:
  name: web
  labels: &labels
    app: "web"
  annotations:
    argocd.argoproj.io/sync-wave: '-1'
spec:
  <<: *labels
  mode: 0755
  script: |+
    ---
    removed 'x.dec'
...
---
kind: Secret
apiVersion: v1
metadata: {generateName: job-, namespace: null}
data:
  key: !!binary aGk=
