{{/* The configuration of the chart's own NATS. Names in capitals are the pod's variables. */}}
{{- define "inquest.natsConfig" -}}
server_name: $SERVER_NAME
port: 4222
http_port: 8222
lame_duck_grace_period: 2s
lame_duck_duration: 30s
jetstream { store_dir: "/data" }
{{- $files := "cert_file: \"/etc/inquest-nats-tls/tls.crt\", key_file: \"/etc/inquest-nats-tls/tls.key\", ca_file: \"/etc/inquest-nats-tls/ca.crt\"" }}
{{- if .Values.nats.tls.secret }}
tls { {{ $files }}, verify: {{ .Values.nats.tls.mutual }} }
{{- end }}
{{- if gt (int .Values.nats.replicas) 1 }}
cluster {
  name: inquest
  port: 6222
  no_advertise: true
  authorization { user: route, password: $PASSWORD }
  routes: $ROUTES
  {{- if .Values.nats.tls.secret }}
  tls { {{ $files }} }
  {{- end }}
}
{{- end }}
authorization {
  users: [
    { user: inquest_services, password: $PASSWORD }
    {{- range $project, $consumers := .Values.nats.subscribers }}
    {
      user: {{ quote $project }}
      password: $PASSWORD_{{ $project | upper | replace "-" "_" }}
      permissions {
        subscribe { allow: ["inquest.events.{{ $project }}.>", "_INBOX_{{ $project }}.>"] }
        {{- if $consumers }}
        # Each consumer must be made with a filter within the project.
        publish { allow: [
          {{- range $consumers }}
          {{- $consumer := printf "INQUEST_EVENTS.%s_%s" $project . }}
          "$JS.API.CONSUMER.CREATE.{{ $consumer }}.inquest.events.{{ $project }}.>"
          "$JS.API.CONSUMER.INFO.{{ $consumer }}"
          "$JS.API.CONSUMER.DELETE.{{ $consumer }}"
          "$JS.API.CONSUMER.MSG.NEXT.{{ $consumer }}"
          "$JS.ACK.{{ $consumer }}.>"
          {{- end }}
        ] }
        {{- else }}
        publish { deny: ">" }
        {{- end }}
      }
    }
    {{- end }}
  ]
}
{{- end -}}
