apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: ConfigMap
  metadata: &meta
    name: a
  data:
    ? text
    : >-
      folded
- {"kind": "List", "items": [{"apiVersion": "v1", "kind": "Service", "metadata": *meta}]}
--- {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "x"},
  "spec": {"group": "new", "scope": "Cluster", "names": {"kind": "Thing"}}}
