{{- define "inquest.jobNamespace" -}}
{{ .Values.jobs.namespace | default .Release.Namespace }}
{{- end -}}

{{/* The pod labels that symex sets on the pods of its Jobs. */}}
{{- define "inquest.jobSelector" -}}
app.kubernetes.io/name: inquest-job
app.kubernetes.io/instance: {{ include "inquest.name" . }}
{{- end -}}

{{/* The pod template for Jobs, in JSON. Symex fills in the rest for each Job. */}}
{{- define "inquest.jobTemplate" -}}
{{- $jobs := .Values.jobs }}
{{- $container := pick $jobs "resources" "env" "volumeMounts" | merge (dict "name" "runner" "imagePullPolicy" .Values.imagePullPolicy) }}
{{- $pod := dict "containers" (list $container) "imagePullSecrets" .Values.imagePullSecrets "securityContext" (pick $jobs "runAsUser") }}
{{- $pod = pick $jobs "volumes" "nodeSelector" "tolerations" "affinity" "runtimeClassName" "priorityClassName" | merge $pod }}
{{- dict "metadata" (dict "annotations" ($jobs.podAnnotations | default dict)) "spec" $pod | toJson }}
{{- end -}}

{{/* The environment variables that configure symex's Jobs. */}}
{{- define "inquest.jobEnv" -}}
- {name: INQUEST_JOB_NAMESPACE, value: {{ include "inquest.jobNamespace" . | quote }}}
- {name: INQUEST_JOB_INSTANCE, value: {{ include "inquest.name" . | quote }}}
- {name: INQUEST_JOB_RUNNER_IMAGE, value: {{ include "inquest.image" (list . .Values.image) | quote }}}
- {name: INQUEST_JOB_IMAGE, value: {{ include "inquest.image" (list . .Values.workerImage) | quote }}}
{{- with .Values.jobs.registries }}
- {name: INQUEST_JOB_REGISTRIES, value: {{ join "," . | quote }}}
{{- end }}
- {name: INQUEST_JOBS_PER_PROJECT, value: {{ int .Values.jobs.perProject | quote }}}
- {name: INQUEST_JOB_TEMPLATE, value: /etc/inquest/job-template.json}
- {name: INQUEST_JOB_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
- {name: INQUEST_JOB_START_TIMEOUT, value: {{ quote .Values.jobs.startTimeout }}}
- {name: INQUEST_JOB_TIME_LIMIT, value: {{ quote .Values.jobs.timeLimit }}}
{{- end -}}
