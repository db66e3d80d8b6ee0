{{- $usual := dict "log-format" "json" "drain-delay" "5s" "nats-wait" "10m" }}
{{- if not .Values.nats.url }}
{{- /* Blobs must leave room for the streams for reports and events, which reserve 3.5 GiB. */}}
{{- $_ := set $usual "nats-blob-mib" (sub (include "inquest.natsMib" .) 4096) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "inquest.metadata" (list . "settings") | nindent 2 }}
data:
  inquest.toml: |
    {{- range $key, $value := merge (deepCopy .Values.settings) $usual }}
    {{ toJson $key }} = {{ toJson $value }}
    {{- end }}
  {{- if .Values.jobs.enabled }}
  job-template.json: {{ include "inquest.jobTemplate" . | quote }}
  {{- end }}
