apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-repo-server
spec:
  template:
    spec:
      containers:
        - name: argocd-repo-server
          env:
            - name: AWS_SHARED_CREDENTIALS_FILE
              value: /keys/aws/credentials
            - name: AWS_CONFIG_FILE
              value: /keys/aws/config
          volumeMounts:
            - name: tiphys-aws
              mountPath: /keys/aws
              readOnly: true
      volumes:
        - name: tiphys-aws
          secret: { secretName: tiphys-aws }
