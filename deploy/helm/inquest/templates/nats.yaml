{{- if not .Values.nats.url }}
{{- $name := include "inquest.name" . }}
{{- $id := list . "nats" }}
{{- $replicas := include "inquest.natsReplicas" . | int }}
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
  replicas: {{ $replicas }}
  podManagementPolicy: Parallel
  minReadySeconds: 5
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
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      containers:
        - name: nats
          image: {{ .Values.nats.image | default (include "inquest.image" (list . .Values.image)) | quote }}
          {{- include "inquest.container" . | nindent 10 }}
          command: [nats-server, --config, /etc/nats/nats.conf]
          {{- if gt $replicas 1 }}
          # In lame duck mode, the server hands its streams and clients over to the other servers before it stops.
          lifecycle: {preStop: {exec: {command: [nats-server, --signal, ldm=1]}}}
          {{- end }}
          ports:
            - {name: client, containerPort: 4222}
            - {name: route, containerPort: 6222}
            - {name: monitor, containerPort: 8222}
          env:
            - {name: SERVER_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: PASSWORD, valueFrom: {secretKeyRef: {name: {{ $name }}-nats, key: password}}}
            {{- range keys .Values.services | sortAlpha }}
            - {name: SERVICE_{{ upper . }}, valueFrom: {secretKeyRef: {name: {{ $name }}-nats, key: {{ . }}}}}
            {{- end }}
            {{- $routes := list }}
            {{- range until $replicas }}
            {{- $routes = append $routes (printf "nats://route:$(PASSWORD)@%s-nats-%d.%s-nats:6222" $name . $name) }}
            {{- end }}
            - {name: ROUTES, value: {{ toJson $routes | quote }}}
            {{- range $project, $_ := .Values.nats.subscribers }}
            - name: PASSWORD_{{ $project | upper | replace "-" "_" }}
              valueFrom: {secretKeyRef: {name: {{ $name }}-subscriber-{{ $project }}, key: password}}
            {{- end }}
          resources: {{ toJson .Values.nats.resources }}
          # After a crash, a server may need a long time to check its files.
          startupProbe: {httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 900}
          # An upgrade or a drain continues only after this server has caught up on every stream.
          readinessProbe: {httpGet: {path: /healthz, port: monitor}, periodSeconds: 3, timeoutSeconds: 5, failureThreshold: 20}
          # A server sometimes rejoins its cluster and then never catches up with the leader. A restart fixes that.
          livenessProbe: {httpGet: {path: "/healthz?js-server-only=true", port: monitor}, periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 12}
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
  # The servers must be able to find each other before they can become ready.
  publishNotReadyAddresses: true
  selector: {{- include "inquest.selector" $id | nindent 4 }}
  ports:
    - {name: client, port: 4222}
    - {name: route, port: 6222}
---
{{ include "inquest.budget" $id }}
{{- end }}
