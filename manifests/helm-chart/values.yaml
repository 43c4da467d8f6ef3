# Values for the argo-cd Helm chart: the sidecar, as in manifests/sidecar.
# Helm replaces lists, so merge by hand any of these that your own values set too.
tiphys:
  # Required: the sidecar's image, with its tag.
  image: ""
  # Take part in auto-discovery.
  discovery: false
  # /keys/age/keys.txt, once the Secret tiphys-age exists.
  ageKeyFile: ""
  # The configuration file.
  config: {}

configs:
  params:
    reposerver.plugin.tar.exclusions: .git/*

repoServer:
  # Nothing in the pod calls the Kubernetes API. IRSA and Pod Identity bring their own token.
  automountServiceAccountToken: false
  # preStop, 20 seconds in which new calls are still taken, and Argo CD's 60 for the last render.
  terminationGracePeriodSeconds: 90
  podAnnotations:
    eks.amazonaws.com/skip-containers: repo-server,copyutil
  extraContainers:
    - name: tiphys
      image: '{{ required "set tiphys.image" .Values.tiphys.image }}'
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
        - name: TIPHYS_DISCOVERY
          value: "{{ .Values.tiphys.discovery }}"
        - name: SOPS_AGE_KEY_FILE
          value: "{{ .Values.tiphys.ageKeyFile }}"
        - name: AWS_SHARED_CREDENTIALS_FILE
          value: /keys/aws/credentials
        - name: AWS_CONFIG_FILE
          value: /keys/aws/config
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
        - name: tiphys-age
          mountPath: /keys/age
          readOnly: true
        - name: tiphys-aws
          mountPath: /keys/aws
          readOnly: true
  volumes:
    # Decrypted values are written here, so it is memory, and not the repo-server's /tmp.
    - name: tiphys-work
      emptyDir: { medium: Memory, sizeLimit: 1536Mi }
    - name: tiphys-cache
      emptyDir: { sizeLimit: 2Gi }
    - name: tiphys-config
      configMap: { name: tiphys-config }
    - name: tiphys-age
      secret: { secretName: tiphys-age, optional: true }
    - name: tiphys-aws
      secret: { secretName: tiphys-aws, optional: true }

extraObjects:
  - |
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: tiphys-config
      namespace: {{ .Release.Namespace }}
    data:
      config.yaml: {{ toYaml .Values.tiphys.config | quote }}
  # The chart's own policy closes the sidecar's metrics port.
  - |
    {{- if or .Values.repoServer.networkPolicy.create .Values.global.networkPolicy.create }}
    apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata:
      name: tiphys-metrics
      namespace: {{ .Release.Namespace }}
    spec:
      podSelector:
        matchLabels:
          app.kubernetes.io/name: argocd-repo-server
      policyTypes: [Ingress]
      ingress:
        - from: [namespaceSelector: {}]
          ports: [port: 8086]
    {{- end }}
