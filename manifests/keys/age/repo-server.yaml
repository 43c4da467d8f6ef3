apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-repo-server
spec:
  template:
    spec:
      containers:
        - name: tiphys
          env:
            - name: SOPS_AGE_KEY_FILE
              value: /keys/age/keys.txt
          volumeMounts:
            - name: tiphys-age
              mountPath: /keys/age
              readOnly: true
      volumes:
        - name: tiphys-age
          secret: { secretName: tiphys-age }
