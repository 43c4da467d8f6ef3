resources:
  - ../base
  # An encrypted manifest needs no generator, though one for KSOPS works too.
  - database.yaml
secretGenerator:
  - name: billing-env
    envs: [secrets.env]
