# A Role cannot limit `create` to one name, so the Secret exists beforehand and is only patched.
apiVersion: v1
kind: Secret
metadata:
  name: ecr-token
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tiphys-ecr
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tiphys-ecr
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [ecr-token]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tiphys-ecr
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tiphys-ecr
subjects:
  - kind: ServiceAccount
    name: tiphys-ecr
