apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-repo-server
spec:
  template:
    metadata:
      annotations:
        kubectl.kubernetes.io/default-container: argocd-repo-server
    spec:
      # preStop, 20 seconds in which new calls are still taken, and Argo CD's 60 for the last render.
      terminationGracePeriodSeconds: 90
      containers:
        - name: tiphys
          image: tiphys
          args: [serve]
          env:
            - name: TIPHYS_HTTP_ADDR
              value: ":8086"
            - name: TIPHYS_CONFIG
              value: /config/config.yaml
            - name: TIPHYS_CACHE_DIR
              value: /cache
            - name: ARGOCD_CMP_WORKDIR
              value: /tmp
          ports:
            - name: tiphys-http
              containerPort: 8086
          readinessProbe:
            httpGet: { path: /readyz, port: tiphys-http }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: tiphys-http }
            initialDelaySeconds: 10
            periodSeconds: 20
            timeoutSeconds: 5
          lifecycle:
            # The repo-server may still take requests while the pod leaves its Service.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            # The CPU limit sets how many helms run at once. The work volume counts as memory.
            limits: { cpu: "2", memory: 3Gi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - name: plugins
              mountPath: /home/argocd/cmp-server/plugins
            - name: tiphys-work
              mountPath: /tmp
            - name: tiphys-cache
              mountPath: /cache
            - name: tiphys-config
              mountPath: /config
              readOnly: true
      volumes:
        # Decrypted values are written here, so it is memory, and not the repo-server's /tmp.
        - name: tiphys-work
          emptyDir: { medium: Memory, sizeLimit: 1536Mi }
        - name: tiphys-cache
          emptyDir: { sizeLimit: 2Gi }
        - name: tiphys-config
          configMap: { name: tiphys-config }
