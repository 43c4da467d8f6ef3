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
              cp /usr/local/bin/tiphys /usr/local/bin/helmfile /usr/local/bin/helm3 /tools/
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
          env:
            # The helm of these Argo CD versions is too old for helmfile.
            - name: TIPHYS_HELM
              value: /usr/local/sbin/helm3
            - name: TIPHYS_CACHE_DIR
              value: /tmp/tiphys-cache
            - name: ARGOCD_CMP_WORKDIR
              value: /tiphys-work
          volumeMounts:
            # First on PATH, and holds nothing that Argo CD needs.
            - name: tiphys-tools
              mountPath: /usr/local/sbin
              readOnly: true
            - name: tiphys-work
              mountPath: /tiphys-work
      volumes:
        - name: tiphys-tools
          emptyDir: {}
        - name: tiphys-work
          emptyDir: { medium: Memory, sizeLimit: 1536Mi }
