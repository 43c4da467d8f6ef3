{{- /* In base64, because helm removes "<no value>" from its output, and Argo CD does not. */ -}}
{{- $input := fromJson .Values.input }}
results:
{{- range $input.jobs }}
- "{{ include (printf "set/templates/_%d.tpl" (int (first .))) (index $input.parameters (int (last .))) | b64enc }}"
{{- end }}
