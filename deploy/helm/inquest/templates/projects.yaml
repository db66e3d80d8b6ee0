{{- if .Values.projects }}
{{- $name := include "inquest.name" . }}
{{- $id := list . "projects" }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "inquest.metadata" $id | nindent 2 }}
data:
  projects.json: {{ dict "projects" .Values.projects | toJson | quote }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "inquest.metadata" $id | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 6
  template:
    metadata:
      labels: {{- include "inquest.labels" $id | nindent 8 }}
    spec:
      {{- include "inquest.pod" (list . .Values.services.ingest) | nindent 6 }}
      automountServiceAccountToken: false
      restartPolicy: Never
      containers:
        - name: apply
          image: {{ include "inquest.image" (list . .Values.image) | quote }}
          {{- include "inquest.container" . | nindent 10 }}
          args: [apply, /etc/inquest/projects.json]
          env: {{- include "inquest.clientEnv" . | nindent 12 }}
          {{- with .Values.projectsSecret }}
          envFrom: [{secretRef: {name: {{ quote . }}}}]
          {{- end }}
          resources: {requests: {cpu: 10m, memory: 32Mi}, limits: {memory: 256Mi}}
          volumeMounts:
            - {name: projects, mountPath: /etc/inquest, readOnly: true}
            {{- if .Values.tls.secret }}
            - {name: tls, mountPath: /etc/inquest-tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: projects, configMap: {name: {{ $name }}-projects}}
        {{- with .Values.tls.secret }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
{{- end }}
