apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  PASSWORD: {{ required "password is not set" .Values.password | quote }}
