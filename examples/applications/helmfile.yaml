apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: shop
  namespace: argocd
spec:
  project: default
  destination:
    server: https://kubernetes.default.svc
    namespace: shop
  syncPolicy:
    syncOptions: [CreateNamespace=true]
  source:
    repoURL: https://git.example.com/your/repository.git
    targetRevision: main
    path: examples/helmfile
    plugin:
      name: helmfile
      parameters:
        - name: environment
          string: production
        - name: sync-waves
          string: "true"
