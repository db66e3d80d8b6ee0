{{/*
The prefix of every object's name. It is truncated to leave room for the longest suffix, and for the hash that a
StatefulSet appends in a pod label. Every template uses the name first, so this is also where the chart detects an
upgrade with --reuse-values that lacks the chart's newer values.
*/}}
{{- define "inquest.name" -}}
{{- $_ := required "this chart has values that the installed release lacks, so use --reset-then-reuse-values instead of --reuse-values" .Values.jobs -}}
{{- ternary .Release.Name (printf "%s-inquest" .Release.Name) (contains "inquest" .Release.Name) | trunc 39 | trimSuffix "-" -}}
{{- end -}}

{{/* The pod labels that select a component. Takes the root context and the component, or "" for all components. */}}
{{- define "inquest.selector" -}}
app.kubernetes.io/name: inquest
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with last . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end -}}

{{- define "inquest.labels" -}}
{{ include "inquest.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end -}}

{{/* An object's metadata. Takes the root context and a component, which becomes the suffix of the object's name. */}}
{{- define "inquest.metadata" -}}
name: {{ list (include "inquest.name" (first .)) (last .) | compact | join "-" }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "inquest.labels" . | nindent 2 }}
{{- end -}}

{{/* An image reference. Takes the root context and the image's values. */}}
{{- define "inquest.image" -}}
{{ (last .).repository }}:{{ (last .).tag | default (first .).Chart.AppVersion }}
{{- end -}}

{{- define "inquest.adminSecret" -}}
{{ .Values.adminSecret | default (printf "%s-admin" (include "inquest.name" .)) }}
{{- end -}}

{{- define "inquest.publicUrl" -}}
{{- if .Values.publicUrl -}}
{{ .Values.publicUrl }}
{{- else if .Values.ingress.host -}}
http{{ if .Values.ingress.tlsSecret }}s{{ end }}://{{ .Values.ingress.host }}
{{- else -}}
http://{{ include "inquest.name" . }}.{{ .Release.Namespace }}.svc:7421
{{- end -}}
{{- end -}}

{{/*
The pod settings that PodSecurity's `restricted` level requires, and the pod's scheduling constraints.
Takes the root context and a service's values.
*/}}
{{- define "inquest.pod" -}}
# With service links, a Service named inquest would set INQUEST_ variables that look like Inquest's settings.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- range $key, $value := pick (last .) "nodeSelector" "tolerations" "affinity" }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end -}}

{{- define "inquest.container" -}}
imagePullPolicy: {{ .Values.imagePullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{/*
Spreads a component's pods over the nodes. For NATS this is mandatory, because the copies of a stream must not share a
node while another node is available. Takes the root context and the component.
*/}}
{{- define "inquest.spread" -}}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: {{ eq (last .) "nats" | ternary "DoNotSchedule" "ScheduleAnyway" }}
    nodeTaintsPolicy: Honor
    labelSelector:
      matchLabels: {{- include "inquest.selector" . | nindent 8 }}
{{- end -}}

{{/* A StatefulSet's volume claim. Takes the root context and the volume's size. */}}
{{- define "inquest.claim" -}}
volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: {{ last . | quote }}}}
      {{- with (first .).Values.storageClass }}
      storageClassName: {{ quote . }}
      {{- end }}
{{- end -}}

{{/* A component's PodDisruptionBudget. Takes the root context and the component. */}}
{{- define "inquest.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "inquest.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "inquest.selector" . | nindent 6 }}
{{- end -}}

{{/* The TLS environment variables for servers and clients. Every pod's certificate is checked for the same name. */}}
{{- define "inquest.tlsEnv" -}}
{{- if .Values.tls.secret }}
- {name: INQUEST_TLS_CERT, value: /etc/inquest-tls/tls.crt}
- {name: INQUEST_TLS_KEY, value: /etc/inquest-tls/tls.key}
- {name: INQUEST_TLS_CA, value: /etc/inquest-tls/ca.crt}
- {name: INQUEST_TLS_NAME, value: {{ include "inquest.name" . }}}
{{- end }}
{{- end -}}

{{/* Converts a size such as 50Gi to MiB. */}}
{{- define "inquest.mib" -}}
{{- $units := dict "" 1 "k" 1000 "M" 1000000 "G" 1000000000 "T" 1000000000000 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- div (mul (regexFind "^[0-9]+" . | atoi) (get $units (regexFind "[A-Za-z]*$" .))) 1048576 -}}
{{- end -}}

{{/* The ports of URLs, as a NetworkPolicy lists them. Takes comma-separated URLs and each scheme's default port. */}}
{{- define "inquest.ports" -}}
{{- range splitList "," (first .) | compact }}
{{- $port := regexFind ":[0-9]+(/.*)?$" (trim .) | regexFind "[0-9]+" }}
        - {port: {{ $port | default (get (last $) (regexFind "^[a-z]+:" (trim .))) | default (get (last $) "other") }}}
{{- end }}
{{- end -}}

{{/* The environment variables for a client that calls the main Service with the administrator's token. */}}
{{- define "inquest.clientEnv" -}}
- {name: INQUEST_SERVER, value: "{{ include "inquest.name" . }}:7420"}
- {name: INQUEST_TOKEN, valueFrom: {secretKeyRef: {name: {{ include "inquest.adminSecret" . | quote }}, key: token}}}
{{- include "inquest.tlsEnv" . }}
{{- end -}}
