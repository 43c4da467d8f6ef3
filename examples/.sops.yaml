# The demo key. In your repository, put `kms: ARN` or your own recipient here.
creation_rules:
  - age: age10w7y8sqqv6ec9jucnrxlatpcygqdngzjtj30hdek2hrfc0k6yens63yvqq
