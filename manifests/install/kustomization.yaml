# Argo CD with Tiphys, decrypting through an IAM role. Set the three lines marked EDIT, then:
#   kubectl apply --server-side --force-conflicts -k manifests/install
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: argocd

resources:
  # EDIT: the manifests of the Argo CD that you run.
  - https://raw.githubusercontent.com/argoproj/argo-cd/v3.4.3/manifests/install.yaml

components:
  - ../sidecar
  - ../keys/aws-role
  - ../network-policy

images:
  # The components say `tiphys`, and this gives the real name.
  - name: tiphys
    newName: registry.invalid/tiphys # EDIT: a placeholder. No image is published; push your own.
    newTag: 0.1.0

patches:
  # For IRSA. With EKS Pod Identity, remove this patch.
  - patch: |
      apiVersion: v1
      kind: ServiceAccount
      metadata:
        name: argocd-repo-server
        annotations:
          eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/tiphys # EDIT
