{{- $name := include "inquest.name" . }}
{{- range $role, $own := .Values.services }}
{{- $id := list $ $role }}
{{- $makesJobs := and (eq $role "symex") $.Values.jobs.enabled }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "inquest.metadata" $id | nindent 2 }}
spec:
  serviceName: {{ $name }}-{{ $role }}
  replicas: {{ $own.replicas }}
  podManagementPolicy: Parallel
  # Every load balancer must know a newly started replica before the next replica stops.
  minReadySeconds: 5
  selector:
    matchLabels: {{- include "inquest.selector" $id | nindent 6 }}
  template:
    metadata:
      labels: {{- include "inquest.labels" $id | nindent 8 }}
      annotations:
        checksum/settings: {{ include (print $.Template.BasePath "/settings.yaml") $ | sha256sum }}
        {{- with $own.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "inquest.pod" (list $ $own) | nindent 6 }}
      {{- include "inquest.spread" $id | nindent 6 }}
      automountServiceAccountToken: {{ $makesJobs }}
      {{- if eq $role "symex" }}
      # The name is always set, because Kubernetes would keep the previous name if an upgrade omitted this field.
      serviceAccountName: {{ $makesJobs | ternary (print $name "-symex") "default" }}
      {{- end }}
      containers:
        - name: {{ $role }}
          image: {{ include "inquest.image" (list $ (ternary $.Values.workerImage $.Values.image (and (eq $role "symex") (not $makesJobs)))) | quote }}
          {{- include "inquest.container" $ | nindent 10 }}
          args: [serve, {{ $role }}]
          ports:
            - {name: grpc, containerPort: 7420}
            - {name: http, containerPort: 7421}
            {{- if $makesJobs }}
            - {name: runners, containerPort: 7422}
            {{- end }}
          env:
            - {name: INQUEST_CONFIG, value: /etc/inquest/inquest.toml}
            - {name: INQUEST_REPLICAS, value: {{ quote $own.replicas }}}
            - {name: INQUEST_ORDINAL, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: INQUEST_ADVERTISE, value: "$(INQUEST_ORDINAL).{{ $name }}-{{ $role }}.{{ $.Release.Namespace }}.svc:7420"}
            {{- /* Bucket uses the public URL for links to the console, which has its own in-cluster Service. */}}
            {{- $isInside := and (eq $role "bucket") (not $.Values.publicUrl) (not $.Values.ingress.host) }}
            {{- $console := printf "http://%s-web.%s.svc:7421" $name $.Release.Namespace }}
            - {name: INQUEST_PUBLIC_URL, value: {{ ternary $console (include "inquest.publicUrl" $) $isInside | quote }}}
            - {name: INQUEST_NATS, value: {{ $.Values.nats.url | default (printf "nats://%s-nats:4222" $name) | quote }}}
            - {name: INQUEST_NATS_COPIES, value: {{ min 3 (include "inquest.natsReplicas" $) | quote }}}
            {{- $login := $own.natsSecret | default $.Values.nats.secret }}
            {{- if not $.Values.nats.url }}
            - {name: INQUEST_NATS_USER, value: inquest_{{ $role }}}
            - {name: INQUEST_NATS_PASSWORD, valueFrom: {secretKeyRef: {name: {{ $name }}-nats, key: {{ $role }}}}}
            {{- else if $login }}
            - {name: INQUEST_NATS_USER, valueFrom: {secretKeyRef: {name: {{ quote $login }}, key: user}}}
            - {name: INQUEST_NATS_PASSWORD, valueFrom: {secretKeyRef: {name: {{ quote $login }}, key: password}}}
            {{- end }}
            {{- if $makesJobs }}{{ include "inquest.jobEnv" $ | nindent 12 }}{{ end }}
            {{- if $.Values.nats.credsSecret }}
            - {name: INQUEST_NATS_CREDS, value: /etc/inquest-nats/creds}
            {{- end }}
            {{- if $.Values.nats.tls.secret }}
            - {name: INQUEST_NATS_CA, value: /etc/inquest-nats-tls/ca.crt}
            {{- end }}
            {{- if $.Values.nats.tls.mutual }}
            - {name: INQUEST_NATS_CERT, value: /etc/inquest-nats-tls/tls.crt}
            - {name: INQUEST_NATS_KEY, value: /etc/inquest-nats-tls/tls.key}
            {{- end }}
            {{- include "inquest.tlsEnv" $ | indent 12 }}
            {{- if $.Values.tls.mutual }}
            - {name: INQUEST_TLS_CLIENT_CA, value: /etc/inquest-tls/ca.crt}
            {{- end }}
            {{- with $.Values.monitoring.otlpEndpoint }}
            - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ quote . }}}
            {{- end }}
            {{- if eq $role "ingest" }}
            - {name: INQUEST_ADMIN_TOKEN, valueFrom: {secretKeyRef: {name: {{ include "inquest.adminSecret" $ | quote }}, key: token}}}
            # These two variables let `inquest` commands work under `kubectl exec`.
            - {name: INQUEST_TOKEN, value: $(INQUEST_ADMIN_TOKEN)}
            - {name: INQUEST_SERVER, value: "127.0.0.1:7420"}
            {{- end }}
            {{- with $own.env }}{{ toYaml . | nindent 12 }}{{ end }}
          resources: {{ toJson $own.resources }}
          # The startup probe allows a long time, because a service may have to wait for NATS.
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 330}
          livenessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 15, timeoutSeconds: 10, failureThreshold: 4}
          # Ingest holds reports while NATS elects a new leader, so ingest must stay in the Service for that long.
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 3, timeoutSeconds: 5, failureThreshold: {{ eq $role "ingest" | ternary 10 2 }}}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: scratch, mountPath: /tmp}
            - {name: settings, mountPath: /etc/inquest, readOnly: true}
            {{- $secrets := dict "tls" $.Values.tls.secret "nats-tls" $.Values.nats.tls.secret "nats" $.Values.nats.credsSecret }}
            {{- range $volume, $secret := $secrets }}{{ if $secret }}
            - {name: {{ $volume }}, mountPath: /etc/inquest-{{ $volume }}, readOnly: true}
            {{- end }}{{ end }}
            {{- with $own.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: settings, configMap: {name: {{ $name }}-settings}}
        {{- range $volume, $secret := $secrets }}{{ if $secret }}
        - {name: {{ $volume }}, secret: {secretName: {{ quote $secret }}}}
        {{- end }}{{ end }}
        {{- if not $own.storage }}
        - {name: data, emptyDir: {}}
        {{- end }}
        {{- with $own.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
  {{- with $own.storage }}{{ include "inquest.claim" (list $ .) | nindent 2 }}{{ end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "inquest.metadata" $id | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "inquest.selector" $id | nindent 4 }}
  ports:
    - {name: grpc, port: 7420}
---
{{ include "inquest.budget" $id }}
{{- end }}
