{{- if not .Values.nats.url }}
{{- $name := include "inquest.name" . }}
{{- $id := list . "nats" }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "inquest.metadata" $id | nindent 2 }}
data:
  nats.conf: | {{- include "inquest.natsConfig" . | nindent 4 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "inquest.metadata" $id | nindent 2 }}
spec:
  serviceName: {{ $name }}-nats
  replicas: {{ .Values.nats.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "inquest.selector" $id | nindent 6 }}
  template:
    metadata:
      labels: {{- include "inquest.labels" $id | nindent 8 }}
      annotations:
        checksum/settings: {{ include "inquest.natsConfig" . | sha256sum }}
    spec:
      {{- include "inquest.pod" (list . .Values.nats) | nindent 6 }}
      {{- include "inquest.spread" $id | nindent 6 }}
      containers:
        - name: nats
          image: {{ .Values.nats.image | default (include "inquest.image" (list . .Values.image)) | quote }}
          {{- include "inquest.container" . | nindent 10 }}
          command: [nats-server, --config, /etc/nats/nats.conf]
          ports:
            - {name: client, containerPort: 4222}
            - {name: route, containerPort: 6222}
            - {name: monitor, containerPort: 8222}
          env:
            - {name: SERVER_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: PASSWORD, valueFrom: {secretKeyRef: {name: {{ $name }}-nats, key: password}}}
            {{- $routes := list }}
            {{- range until (int .Values.nats.replicas) }}
            {{- $routes = append $routes (printf "nats://route:$(PASSWORD)@%s-nats-%d.%s-nats:6222" $name . $name) }}
            {{- end }}
            - {name: ROUTES, value: {{ toJson $routes | quote }}}
            {{- range $project, $_ := .Values.nats.subscribers }}
            - name: PASSWORD_{{ $project | upper | replace "-" "_" }}
              valueFrom: {secretKeyRef: {name: {{ $name }}-subscriber-{{ $project }}, key: password}}
            {{- end }}
          resources: {{ toJson .Values.nats.resources }}
          # The plain path also waits until this server has caught up on every stream.
          startupProbe: {httpGet: {path: /healthz, port: monitor}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 900}
          readinessProbe: {httpGet: {path: "/healthz?js-server-only=true", port: monitor}, periodSeconds: 5, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}, periodSeconds: 30, timeoutSeconds: 10, failureThreshold: 5}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: settings, mountPath: /etc/nats, readOnly: true}
            {{- if .Values.nats.tls.secret }}
            - {name: tls, mountPath: /etc/inquest-nats-tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: settings, configMap: {name: {{ $name }}-nats}}
        {{- with .Values.nats.tls.secret }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
  {{- include "inquest.claim" (list . .Values.nats.storage) | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "inquest.metadata" $id | nindent 2 }}
spec:
  clusterIP: None
  # The servers must find each other to become ready.
  publishNotReadyAddresses: true
  selector: {{- include "inquest.selector" $id | nindent 4 }}
  ports:
    - {name: client, port: 4222}
    - {name: route, port: 6222}
---
{{ include "inquest.budget" $id }}
{{- end }}
