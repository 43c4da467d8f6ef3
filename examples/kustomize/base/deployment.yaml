apiVersion: apps/v1
kind: Deployment
metadata:
  name: billing
spec:
  selector:
    matchLabels: {app: billing}
  template:
    metadata:
      labels: {app: billing}
    spec:
      containers:
        - name: billing
          image: registry.example.com/billing:1.0
          envFrom:
            - secretRef: {name: billing-env}
            - secretRef: {name: billing-db}
