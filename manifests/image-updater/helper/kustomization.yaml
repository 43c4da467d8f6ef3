# Lets Argo CD Image Updater log in to ECR, with `credentials: ext:/tiphys/ecr-login`.
# Add it to the kustomization that installs Image Updater.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: controller.yaml
