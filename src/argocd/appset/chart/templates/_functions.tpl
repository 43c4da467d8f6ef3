{{- /* ApplicationSet's own functions, which helm lacks. go.rs turns their calls into includes. */ -}}

{{- define "argocd.normalize" -}}
{{- regexReplaceAll "[^-a-z0-9.]" (lower .) "-" | trunc 253 | trimAll "-." -}}
{{- end -}}

{{- /* A list: optionally a length, then optionally whether to cut between words, then the text. */ -}}
{{- define "argocd.slugify" -}}
{{- $length := int (ternary (first .) 50 (gt (len .) 1)) -}}
{{- $words := or (lt (len .) 3) (index . 1) -}}
{{- $slug := include "argocd.normalize" (last .) -}}
{{- if not $words }}{{ $slug = trunc $length $slug }}{{ end -}}
{{- $slug = regexReplaceAll "[-.]+" $slug "-" | trimAll "-" -}}
{{- if and $words (gt $length 0) (gt (len $slug) $length) -}}
{{- $slug = regexReplaceAll "-[^-]*$" (trunc (int (add1 $length)) $slug) "" | trunc $length -}}
{{- end -}}
{{- $slug -}}
{{- end -}}

{{- /* missingkey=error. A list: a value, then the keys that are read from it in turn. */ -}}
{{- define "argocd.has" -}}
{{- $value := first . -}}
{{- range $key := rest . -}}
{{- if kindIs "map" $value -}}
{{- if not (hasKey $value $key) }}{{ fail (printf "map has no entry for key %q" $key) }}{{ end -}}
{{- $value = index $value $key -}}
{{- end -}}
{{- end -}}
yes
{{- end -}}
