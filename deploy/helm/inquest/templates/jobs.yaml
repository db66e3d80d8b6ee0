{{- if .Values.jobs.enabled }}
{{- $name := include "inquest.name" . }}
{{- $metadata := set (include "inquest.metadata" (list . "jobs") | fromYaml) "namespace" (include "inquest.jobNamespace" .) }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "inquest.metadata" (list . "symex") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ toJson $metadata }}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, list, delete]}
  # Symex reads pods and events to report why a pod does not start.
  - {apiGroups: [""], resources: [pods, events], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-jobs}
subjects: [{kind: ServiceAccount, name: {{ $name }}-symex, namespace: {{ quote .Release.Namespace }}}]
{{- if .Values.networkPolicy.enabled }}
---
# A Job's pod accepts no connections. By default it can reach only symex's port for runners, which needs no DNS.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ toJson $metadata }}
spec:
  podSelector:
    matchLabels: {{- include "inquest.jobSelector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}}
          podSelector:
            matchLabels: {{- include "inquest.selector" (list . "symex") | nindent 14 }}
      ports: [{port: 7422}]
    {{- with .Values.networkPolicy.workerEgress }}
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml . | nindent 4 }}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "inquest.metadata" (list . "runners") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "inquest.selector" (list . "symex") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ include "inquest.jobNamespace" . | quote }}}}
          podSelector:
            matchLabels: {{- include "inquest.jobSelector" . | nindent 14 }}
      ports: [{port: 7422}]
{{- end }}
{{- end }}
