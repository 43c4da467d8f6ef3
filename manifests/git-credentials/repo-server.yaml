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
            - name: ARGOCD_ASK_PASS_SOCK
              value: /askpass/askpass.sock
          volumeMounts:
            - name: tiphys-askpass
              mountPath: /askpass
        - name: tiphys
          env:
            - name: ARGOCD_ASK_PASS_SOCK
              value: /askpass/askpass.sock
          volumeMounts:
            - name: tiphys-askpass
              mountPath: /askpass
            # Argo CD's own volumes, where its credentials expect them.
            - name: ssh-known-hosts
              mountPath: /app/config/ssh
              readOnly: true
            - name: tls-certs
              mountPath: /app/config/tls
              readOnly: true
      volumes:
        - name: tiphys-askpass
          emptyDir: {}
