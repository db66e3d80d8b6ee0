{{- $name := include "inquest.name" . }}
{{- $wanted := dict }}
{{- if not .Values.adminSecret }}{{ $_ := set $wanted "admin" (list "token") }}{{ end }}
{{- if not .Values.nats.url }}
{{- $_ := set $wanted "nats" (append (keys .Values.services | sortAlpha) "password") }}
{{- range keys .Values.nats.subscribers }}{{ $_ := set $wanted (printf "subscriber-%s" .) (list "password") }}{{ end }}
{{- end }}
{{- range $suffix, $keys := $wanted }}
{{- $present := lookup "v1" "Secret" $.Release.Namespace (printf "%s-%s" $name $suffix) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-{{ $suffix }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "inquest.labels" (list $ "") | nindent 4 }}
  {{- if eq $suffix "admin" }}
  annotations: {helm.sh/resource-policy: keep}
  {{- end }}
data:
  {{- /* Each value has a prefix, because NATS would read a value that starts with a digit as a number. */}}
  {{- range $key := $keys }}
  {{ $key }}: {{ dig "data" $key (printf "inq_%s" (randAlphaNum 40) | b64enc) $present | quote }}
  {{- end }}
{{- end }}
