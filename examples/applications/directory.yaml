apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: tokens
  namespace: argocd
spec:
  project: default
  destination:
    server: https://kubernetes.default.svc
    namespace: tokens
  syncPolicy:
    syncOptions: [CreateNamespace=true]
  source:
    repoURL: https://git.example.com/your/repository.git
    targetRevision: main
    path: examples/directory
    plugin:
      name: helmfile
