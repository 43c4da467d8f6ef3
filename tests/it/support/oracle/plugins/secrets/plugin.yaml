# Enough for helmfile to take helm-secrets as installed.
name: secrets
version: 4.7.0
