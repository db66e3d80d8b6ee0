{{- with .Values.networkPolicy }}{{ if .enabled }}
{{- $all := include "inquest.selector" (list $ "") | fromYaml }}
{{- $own := list (dict "podSelector" (dict "matchLabels" $all)) }}
# Inquest's pods may connect to each other. The policies below allow further connections.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "inquest.metadata" (list $ "") | nindent 2 }}
spec:
  podSelector: {matchLabels: {{ toJson $all }}}
  policyTypes: [Ingress]
  ingress:
    - from: {{ toJson $own }}
    {{- /* Metrics share a port with the console, so the default for scrapers must not be wider than `clients`. */}}
    {{- with .scrapers | default .clients | default (list (dict "namespaceSelector" dict)) }}
    - {from: {{ toJson . }}, ports: [{port: 7421}]}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "inquest.metadata" (list $ "clients") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{ toJson $all }}
    matchExpressions: [{key: app.kubernetes.io/component, operator: In, values: [ingest, console]}]
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7420}, {port: 7421}]
      {{- with .clients }}
      from: {{ toJson . }}
      {{- end }}
{{- if and .subscribers $.Values.nats.subscribers }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "inquest.metadata" (list $ "subscribers") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "inquest.selector" (list $ "nats") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - {from: {{ toJson .subscribers }}, ports: [{port: 4222}]}
{{- end }}
{{- if not $.Values.jobs.enabled }}
---
# Without Jobs, symex runs users' code in its own pod, so that pod's outgoing connections are restricted.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "inquest.metadata" (list $ "symex") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "inquest.selector" (list $ "symex") | nindent 6 }}
  policyTypes: [Egress]
  egress:
    - to: {{ toJson $own }}
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        {{- include "inquest.ports" (list $.Values.nats.url (dict "other" 4222)) }}
        {{- include "inquest.ports" (list $.Values.monitoring.otlpEndpoint (dict "https:" 443 "other" 80)) }}
    {{- with .workerEgress }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end }}
{{- end }}{{ end }}
