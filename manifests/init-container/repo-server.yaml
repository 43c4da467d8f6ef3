apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-repo-server
spec:
  template:
    spec:
      initContainers:
        - name: tiphys-tools
          image: tiphys
          command: [sh, -ec]
          args:
            - |
              cp /usr/local/bin/tiphys /tools/
              ln -sf tiphys /tools/helm
          resources:
            requests: { cpu: 10m, memory: 32Mi }
            limits: { memory: 256Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - name: tiphys-tools
              mountPath: /tools
      containers:
        - name: argocd-repo-server
          volumeMounts:
            # First on PATH, and holds nothing that Argo CD needs.
            - name: tiphys-tools
              mountPath: /usr/local/sbin
              readOnly: true
      volumes:
        - name: tiphys-tools
          emptyDir: {}
