apiVersion: v1
kind: ConfigMap
metadata: {{- include "inquest.metadata" (list . "settings") | nindent 2 }}
data:
  inquest.toml: |
    {{- range $key, $value := merge (deepCopy .Values.settings) (dict "log-format" "json" "drain-delay" "5s" "nats-wait" "10m") }}
    {{ toJson $key }} = {{ toJson $value }}
    {{- end }}
