apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-smtp
stringData:
  host: {{ .Values.smtp.host | quote }}
  password: {{ required "smtp.password is not set" .Values.smtp.password | quote }}
