apiVersion: batch/v1
kind: CronJob
metadata:
  name: tiphys-ecr
spec:
  # A token lasts 12 hours, so several runs in a row may fail without harm.
  schedule: "17 */2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      activeDeadlineSeconds: 600
      template:
        spec:
          serviceAccountName: tiphys-ecr
          restartPolicy: OnFailure
          containers:
            - name: tiphys
              image: tiphys
              args: [ecr, secret, "--namespace=$(NAMESPACE)", --name=ecr-token, --format=creds]
              env:
                - name: NAMESPACE
                  valueFrom:
                    fieldRef: { fieldPath: metadata.namespace }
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
