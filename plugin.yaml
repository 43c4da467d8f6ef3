# For the stock argocd-cmp-server. `tiphys serve` is faster and needs no such file.
apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata:
  name: helmfile
spec:
  # There is no `version`, because Argo CD would append it to the plugin's name.
  generate:
    command: [tiphys, generate]
  # Remove this block if every Application names the plugin: that saves one upload per render.
  discover:
    find:
      command: [tiphys, discover]
  parameters:
    dynamic:
      command: [tiphys, parameters]
  # Hooks and post-renderers stay executable.
  preserveFileMode: true
