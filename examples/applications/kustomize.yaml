apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: billing
  namespace: argocd
spec:
  project: default
  destination:
    server: https://kubernetes.default.svc
    namespace: billing
  syncPolicy:
    syncOptions: [CreateNamespace=true]
  source:
    repoURL: https://git.example.com/your/repository.git
    targetRevision: main
    path: examples/kustomize/production
    plugin:
      name: helmfile
