apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-image-updater-controller
spec:
  template:
    spec:
      initContainers:
        - name: tiphys
          image: tiphys
          # Image Updater passes no arguments, so the file's name selects the command.
          command: [cp, /usr/local/bin/tiphys, /tiphys/ecr-login]
          resources:
            requests: { cpu: 10m, memory: 32Mi }
            limits: { memory: 128Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - name: tiphys
              mountPath: /tiphys
      containers:
        - name: argocd-image-updater-controller
          volumeMounts:
            - name: tiphys
              mountPath: /tiphys
              readOnly: true
      volumes:
        - name: tiphys
          emptyDir: {}
