{{/*
Short enough for the longest suffix, and for the hash that a StatefulSet adds in a label. Every template starts with
the name, so this is also the place that tells of values that an upgrade has left out.
*/}}
{{- define "inquest.name" -}}
{{- $_ := required "this chart has values that the installed one lacks, so use --reset-then-reuse-values in the place of --reuse-values" .Values.jobs -}}
{{- ternary .Release.Name (printf "%s-inquest" .Release.Name) (contains "inquest" .Release.Name) | trunc 39 | trimSuffix "-" -}}
{{- end -}}

{{/* Takes the root and a component, or "" for all. */}}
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

{{/* Takes the root and a component, which is also the suffix of the name. */}}
{{- define "inquest.metadata" -}}
name: {{ list (include "inquest.name" (first .)) (last .) | compact | join "-" }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "inquest.labels" . | nindent 2 }}
{{- end -}}

{{/* Takes the root and an image's values. */}}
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

{{/* Takes the root and the values of a service. What PodSecurity's `restricted` asks of a pod, and its place. */}}
{{- define "inquest.pod" -}}
# A Service named inquest would otherwise set variables that look like settings.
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

{{/* Takes the root and a component. The copies that NATS keeps must not share a node while there is another. */}}
{{- define "inquest.spread" -}}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: {{ eq (last .) "nats" | ternary "DoNotSchedule" "ScheduleAnyway" }}
    nodeTaintsPolicy: Honor
    labelSelector:
      matchLabels: {{- include "inquest.selector" . | nindent 8 }}
{{- end -}}

{{/* Takes the root and a size. */}}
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

{{/* Takes the root and a component. */}}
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

{{/* For servers and clients alike. Every pod is verified by one name. */}}
{{- define "inquest.tlsEnv" -}}
{{- if .Values.tls.secret }}
- {name: INQUEST_TLS_CERT, value: /etc/inquest-tls/tls.crt}
- {name: INQUEST_TLS_KEY, value: /etc/inquest-tls/tls.key}
- {name: INQUEST_TLS_CA, value: /etc/inquest-tls/ca.crt}
- {name: INQUEST_TLS_NAME, value: {{ include "inquest.name" . }}}
{{- end }}
{{- end -}}

{{/* Takes a size such as 50Gi, and gives it in MiB. */}}
{{- define "inquest.mib" -}}
{{- $units := dict "" 1 "k" 1000 "M" 1000000 "G" 1000000000 "T" 1000000000000 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- div (mul (regexFind "^[0-9]+" . | atoi) (get $units (regexFind "[A-Za-z]*$" .))) 1048576 -}}
{{- end -}}

{{/* Takes URLs with commas, and the port for each scheme. Gives their ports as a NetworkPolicy lists them. */}}
{{- define "inquest.ports" -}}
{{- range splitList "," (first .) | compact }}
{{- $port := regexFind ":[0-9]+(/.*)?$" (trim .) | regexFind "[0-9]+" }}
        - {port: {{ $port | default (get (last $) (regexFind "^[a-z]+:" (trim .))) | default (get (last $) "other") }}}
{{- end }}
{{- end -}}

{{/* For a client of the one address. */}}
{{- define "inquest.clientEnv" -}}
- {name: INQUEST_SERVER, value: "{{ include "inquest.name" . }}:7420"}
- {name: INQUEST_TOKEN, valueFrom: {secretKeyRef: {name: {{ include "inquest.adminSecret" . | quote }}, key: token}}}
{{- include "inquest.tlsEnv" . }}
{{- end -}}
