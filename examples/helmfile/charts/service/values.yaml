replicas: 1
image:
  repository: ""
  tag: ""
password: ""
