{{/*
The number of NATS servers in the existing installation, or an empty string if there is none. If the StatefulSet is
gone, the number comes from the volume claims, which remain after an uninstall.
*/}}
{{- define "inquest.presentNats" -}}
{{- $name := printf "%s-nats" (include "inquest.name" .) }}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace $name | dig "spec" "replicas" 0 }}{{ . }}
{{- else }}
{{- $count := "" }}
{{- range list 1 3 5 }}
{{- if lookup "v1" "PersistentVolumeClaim" $.Release.Namespace (printf "data-%s-%d" $name (sub . 1)) }}{{ $count = . }}{{ end }}
{{- end }}
{{- $count }}
{{- end }}
{{- end -}}

{{/* The number of NATS servers to use. The result is cached in the values, to avoid repeated API server lookups. */}}
{{- define "inquest.natsReplicas" -}}
{{- if not .Values.nats.replicas }}
{{- $_ := set .Values.nats "replicas" (empty .Values.nats.url | ternary (include "inquest.presentNats" . | default 3 | int) 1) }}
{{- end }}
{{- .Values.nats.replicas }}
{{- end -}}

{{/*
The disk space that NATS may use, in MiB. By default NATS takes a share of the space that is free when it starts, so
its limit would shrink after a restart on a partly full volume.
*/}}
{{- define "inquest.natsMib" -}}
{{ div (mul (include "inquest.mib" .Values.nats.storage) 9) 10 }}
{{- end -}}

{{/* The configuration of the chart's own NATS. Names in capitals are the pod's environment variables. */}}
{{- define "inquest.natsConfig" -}}
server_name: $SERVER_NAME
port: 4222
http_port: 8222
lame_duck_grace_period: 2s
lame_duck_duration: 30s
jetstream { store_dir: "/data", max_file_store: {{ mul (include "inquest.natsMib" .) 1048576 }} }
{{- $files := "cert_file: \"/etc/inquest-nats-tls/tls.crt\", key_file: \"/etc/inquest-nats-tls/tls.key\", ca_file: \"/etc/inquest-nats-tls/ca.crt\"" }}
{{- if .Values.nats.tls.secret }}
tls { {{ $files }}, verify: {{ .Values.nats.tls.mutual }} }
{{- end }}
{{- if gt (include "inquest.natsReplicas" . | int) 1 }}
cluster {
  name: inquest
  port: 6222
  no_advertise: true
  # Route pooling is off, because with it a restarted server often fails to catch up with the leader.
  pool_size: -1
  authorization { user: route, password: $PASSWORD }
  routes: $ROUTES
  {{- if .Values.nats.tls.secret }}
  tls { {{ $files }} }
  {{- end }}
}
{{- end }}
authorization {
  users: [
    # This user is for the operator's own `nats` commands. No service has its password.
    { user: inquest_services, password: $PASSWORD }
    {{- range keys .Values.services | sortAlpha }}
    {
      user: inquest_{{ . }}
      password: $SERVICE_{{ upper . }}
      permissions {
        subscribe { allow: ["_INBOX.inquest_{{ . }}.>"] }
        publish { allow: [
          {{- range include "inquest.natsSubjects" (list $ .) | fromJsonArray }}
          {{ quote . }}
          {{- end }}
        ] }
      }
    }
    {{- end }}
    {{- range $project, $consumers := .Values.nats.subscribers }}
    {
      user: {{ quote $project }}
      password: $PASSWORD_{{ $project | upper | replace "-" "_" }}
      permissions {
        subscribe { allow: ["inquest.events.{{ $project }}.>", "_INBOX_{{ $project }}.>"] }
        {{- if $consumers }}
        # Each consumer must be created with a filter that matches only the project's events.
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

{{/* The subjects that files/nats-users.yaml lets a service publish to. Takes the root context and the service. */}}
{{- define "inquest.natsSubjects" -}}
{{- $file := (first .).Files.Get "files/nats-users.yaml" | fromYaml }}
{{- $role := last . }}
{{- $subjects := list "$JS.API.INFO" "$JS.FC.>" }}
{{- range $file.streams }}
{{- $subjects = concat $subjects (list (print "$JS.API.STREAM.INFO." .) (print "$JS.API.STREAM.CREATE." .)) }}
{{- end }}
{{- range list $file.everyService (get $file.services $role) }}
{{- range $stream := .reads }}
{{- range list "STREAM.MSG.GET.%s" "CONSUMER.CREATE.%s" "CONSUMER.CREATE.%s.>" "CONSUMER.INFO.%s.*" "CONSUMER.DELETE.%s.*" "CONSUMER.MSG.NEXT.%s.*" }}
{{- $subjects = append $subjects (print "$JS.API." (printf . $stream)) }}
{{- end }}
{{- end }}
{{- range .purges }}{{ $subjects = append $subjects (print "$JS.API.STREAM.PURGE." .) }}{{ end }}
{{- range .erases }}{{ $subjects = append $subjects (print "$JS.API.STREAM.MSG.DELETE." .) }}{{ end }}
{{- range .events }}{{ $subjects = append $subjects (printf "inquest.events.*.%s.*" .) }}{{ end }}
{{- range .registry }}{{ $subjects = append $subjects (print "$KV.inquest_registry." (replace "SERVICE" $role .)) }}{{ end }}
{{- $subjects = concat $subjects (.subjects | default list) }}
{{- end }}
{{- uniq $subjects | toJson }}
{{- end -}}
