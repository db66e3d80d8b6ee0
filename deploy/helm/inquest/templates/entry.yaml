{{- $name := include "inquest.name" . }}
# The main Service, which serves the whole API. It selects ingest, which forwards calls to the other services.
apiVersion: v1
kind: Service
metadata:
  {{- include "inquest.metadata" (list . "") | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "inquest.selector" (list . "ingest") | nindent 4 }}
  ports:
    - {name: grpc, port: 7420{{ if not .Values.tls.secret }}, appProtocol: kubernetes.io/h2c{{ end }}}
    - {name: http, port: 7421, appProtocol: http}
---
apiVersion: v1
kind: Service
metadata: {{- include "inquest.metadata" (list . "web") | nindent 2 }}
spec:
  selector: {{- include "inquest.selector" (list . "console") | nindent 4 }}
  ports:
    - {name: http, port: 7421, appProtocol: http}
{{- with .Values.ingress }}
{{- $http := list (list "/api" $name "http") (list "/v1" $name "http") (list "/" (printf "%s-web" $name) "http") }}
{{- $all := dict "http" (list .host .annotations $http) "grpc" (list .grpcHost .grpcAnnotations (list (list "/" $name "grpc"))) }}
{{- range $kind, $parts := $all }}{{ if first $parts }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "inquest.metadata" (list $ $kind) | nindent 2 }}
  annotations: {{ index $parts 1 | toJson }}
spec:
  {{- with $.Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $.Values.ingress.tlsSecret }}
  tls: [{hosts: [{{ first $parts | quote }}], secretName: {{ quote . }}}]
  {{- end }}
  rules:
    - host: {{ first $parts | quote }}
      http:
        paths:
          {{- range last $parts }}
          - path: {{ first . }}
            pathType: Prefix
            backend: {service: {name: {{ index . 1 }}, port: {name: {{ last . }}}}}
          {{- end }}
{{- end }}{{ end }}
{{- end }}
