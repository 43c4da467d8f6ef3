apiVersion: v1
kind: Secret
metadata:
  name: prod
  namespace: argocd
  labels: {argocd.argoproj.io/secret-type: cluster, env: prod, example.com/tier: gold}
  annotations: {owner: payments}
stringData: {name: Prod_EU, server: "https://prod.invalid", config: "{}"}
---
apiVersion: v1
kind: Secret
metadata:
  name: dev
  namespace: argocd
  labels: {argocd.argoproj.io/secret-type: cluster, env: dev}
data: {name: ZGV2, server: aHR0cHM6Ly9kZXYuaW52YWxpZA==, config: e30=}
