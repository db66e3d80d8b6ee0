{{- $id := list . "test" }}
# The pod for `helm test`. It checks every service, and then builds and runs a small program as an investigation would.
apiVersion: v1
kind: Pod
metadata:
  {{- include "inquest.metadata" $id | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "inquest.pod" (list . .Values.services.ingest) | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: Never
  containers:
    - name: test
      image: {{ include "inquest.image" (list . .Values.image) | quote }}
      {{- include "inquest.container" . | nindent 6 }}
      workingDir: /tmp
      command: [sh, -ec]
      args:
        - |
          inquest doctor server
          git init --quiet check && cd check
          echo 'int main(void) { return 0; }' >main.c
          printf '%s\n' 'program = "helm-test"' "build = '\$CC main.c -o main'" 'binary = "main"' >inquest.toml
          git add . && git -c user.name=test -c user.email=test@example.com commit --quiet --message test
          inquest jobs run main.c --repo .
      env: {{- include "inquest.clientEnv" . | nindent 8 }}
      resources: {requests: {cpu: 10m, memory: 32Mi}, limits: {memory: 256Mi}}
      volumeMounts:
        - {name: scratch, mountPath: /tmp}
        {{- if .Values.tls.secret }}
        - {name: tls, mountPath: /etc/inquest-tls, readOnly: true}
        {{- end }}
  volumes:
    - {name: scratch, emptyDir: {}}
    {{- with .Values.tls.secret }}
    - {name: tls, secret: {secretName: {{ quote . }}}}
    {{- end }}
