{{- /* Rejects an installation or upgrade that would lose data or fail halfway. This template creates no objects. */}}
{{- $name := include "inquest.name" . }}
{{- $namespace := .Release.Namespace }}
{{- $kubectl := printf "kubectl --namespace %s" $namespace }}
{{- $volumes := deepCopy .Values.services }}

{{- if not .Values.nats.url }}
{{- $_ := set $volumes "nats" .Values.nats }}
{{- if lt (include "inquest.mib" .Values.nats.storage | int) 6144 }}
{{- fail "nats.storage must be at least 6Gi, because the streams for reports and events reserve 3.5 GiB" }}
{{- end }}
{{- $present := include "inquest.presentNats" . }}
{{- $wanted := include "inquest.natsReplicas" . }}
{{- if and $present (ne $present $wanted) }}
{{- fail (printf `

NATS has %[1]s servers, and changing to %[2]s would lose projects, tokens and queued reports. Nothing was changed.
Either leave nats.replicas unset, or move the data with these steps. Reports are rejected from step 2 to step 4.
  1. inquest backup inquest.backup
  2. helm uninstall %[3]s --namespace %[4]s
     %[5]s delete pvc --selector app.kubernetes.io/name=inquest,app.kubernetes.io/instance=%[3]s
  3. helm install, with nats.replicas=%[2]s
  4. inquest restore inquest.backup --replace
The credentials of repositories and notifications are restored only if both installations have the same secrets-key.
See docs/operations/kubernetes.md.` $present $wanted .Release.Name $namespace $kubectl) }}
{{- end }}
{{- end }}

{{- range $role, $own := $volumes }}
{{- $set := printf "%s-%s" $name $role }}
{{- $present := lookup "apps/v1" "StatefulSet" $namespace $set }}
{{- $count := dig "spec" "replicas" 0 $present | int }}
{{- if and $count (has $role (list "bucket" "symex" "localize" "commitsearch")) (ne $count (int $own.replicas)) (ne $count (int $own.resizeFrom)) }}
{{- fail (printf `

The data of %[1]s is divided among %[2]d replicas, and must be redistributed for %[3]d replicas. Nothing was changed.
Take these steps. Reports wait in the queue meanwhile, and none is lost.
  1. inquest services pause %[1]s
  2. inquest backup %[1]s.backup --service %[1]s
  3. Repeat this upgrade with --set services.%[1]s.resizeFrom=%[2]d
  4. inquest restore %[1]s.backup --replace` $role $count (int $own.replicas)) }}
{{- end }}

{{- if $own.storage }}
{{- $template := dig "spec" "volumeClaimTemplates" list $present | first }}
{{- $claim := $template | default (lookup "v1" "PersistentVolumeClaim" $namespace (printf "data-%s-0" $set)) }}
{{- $size := dig "spec" "resources" "requests" "storage" $own.storage $claim }}
{{- $growth := sub (include "inquest.mib" $own.storage) (include "inquest.mib" $size) }}
{{- if gt $growth 0 }}
{{- fail (printf `

The volumes of %[1]s have %[2]s, and Helm cannot grow them to %[3]s. Nothing was changed.
If their storage class allows expansion, take these steps. The pods keep running.
  1. %[4]s get pvc --output name --selector app.kubernetes.io/instance=%[6]s,app.kubernetes.io/component=%[1]s |
       xargs %[4]s patch --patch '{"spec": {"resources": {"requests": {"storage": "%[3]s"}}}}'
  2. %[4]s delete statefulset %[5]s --cascade=orphan
  3. Repeat this upgrade.` $role $size $own.storage $kubectl $set $.Release.Name) }}
{{- else if and $template (or (lt $growth 0) (ne (dig "spec" "storageClassName" "" $template) $.Values.storageClass)) }}
{{- fail (printf `

The volumes of %s have %s, and can neither shrink nor change their storage class. Nothing was changed.
Keep their current size and storage class, or move the data to a new installation with inquest backup and inquest restore.` $role $size) }}
{{- end }}
{{- end }}
{{- end }}
