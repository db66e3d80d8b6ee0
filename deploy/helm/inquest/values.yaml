# The images of deploy/Containerfile. An empty tag is the chart's version.
image:
  repository: inquest
  tag: ""
# For builds that name no image. Name one derived from it, to give them the libraries and tools that they need.
workerImage:
  repository: inquest-worker
  tag: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Where SDKs and browsers reach Inquest, for DSNs and links. By default the Ingress, or else the Service.
publicUrl: ""

# A Secret with the administrator's token under the key `token`. Without one, the chart makes and keeps one.
adminSecret: ""

# Projects, quotas and programs, as `inquest apply` takes them. A Job sets them up after each install and upgrade.
#   shop:
#     quota: {reports_per_minute: 6000}
#     programs:
#       ledger: {repository: "https://ci:${GIT_TOKEN}@git.example.com/shop/ledger"}
projects: {}
# A Secret whose keys fill in each ${NAME} above.
projectsSecret: ""

# Flags of `inquest serve` for all services, such as `repository-hosts: [git.example.com]` or `budget: 2m`.
# Notifications need `webhook-hosts: [hooks.slack.com]`, and email `mail-from` and `smtp-url`. These settings go into a
# ConfigMap, so give a URL with a password as INQUEST_SMTP_URL from a Secret, in services.bucket.env.
settings: {}

# Users' code is built and run in Kubernetes Jobs, each in the image of its build.
jobs:
  # Without Jobs it runs in symex's own pod, which then has `workerImage`, and builds' images are not used.
  enabled: true
  # Where builds' images may come from, such as `registry.example.com/{project}`. Whoever can register a build can
  # read any image that is listed for their project.
  registries: []
  # How many Jobs a project may have at once, unless its quota has `concurrent_jobs`.
  perProject: 4
  # An existing namespace for them, which must have the `imagePullSecrets`. By default it is the release's own.
  namespace: ""
  # How long a pod may take to be scheduled, pulled and started, and how long it may then live.
  startTimeout: 5m
  timeLimit: 2h
  resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {cpu: "2", memory: 8Gi, ephemeral-storage: 20Gi}}
  # It also takes env, volumes, volumeMounts, nodeSelector, tolerations, affinity, podAnnotations, runtimeClassName,
  # priorityClassName and runAsUser.

# Empty for the cluster's default.
storageClass: ""

# Each also takes env, volumes, volumeMounts, nodeSelector, tolerations, affinity and podAnnotations, and natsSecret
# for a login of its own to an existing NATS. An upgrade that changes a volume's size is refused with the steps to
# take. So is one that changes the replicas of any but ingest and the console.
services:
  ingest:
    # With two, one takes reports while the other is upgraded or moved.
    replicas: 2
    storage: 2Gi
    resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 2Gi}}
  bucket:
    replicas: 1
    storage: 20Gi
    resources: {requests: {cpu: 100m, memory: 512Mi}, limits: {memory: 3Gi}}
  symex:
    replicas: 1
    storage: 10Gi
    resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 8Gi}}
  localize:
    replicas: 1
    storage: 2Gi
    resources: {requests: {cpu: 50m, memory: 128Mi}, limits: {memory: 2Gi}}
  commitsearch:
    replicas: 1
    storage: 20Gi
    resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 3Gi}}
  console:
    replicas: 1
    resources: {requests: {cpu: 20m, memory: 64Mi}, limits: {memory: 1Gi}}

nats:
  # An existing NATS with JetStream, in place of the chart's own.
  url: ""
  # For that one: a Secret with `user` and `password`, or one with a credentials file under `creds`.
  secret: ""
  credsSecret: ""
  # The chart's own servers: 1, 3 or 5. By default a new installation gets 3, and one that exists keeps its number.
  # Each stream is kept on up to three. For an existing NATS, give its number of servers; the default is then 1.
  replicas: null
  # Such as `nats:2.11-alpine`, the official one. By default the Inquest image, which has its distribution's.
  image: ""
  # For each server, at least 6Gi. NATS may fill nine tenths of it, and blobs all but 4 GiB of that. For an existing
  # NATS, set `nats-blob-mib` in `settings` instead.
  storage: 50Gi
  resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 4Gi}}
  tls:
    # A Secret with `ca.crt`. For the chart's own NATS also with `tls.crt` and `tls.key`, for the names
    # FULLNAME-nats and *.FULLNAME-nats. With `mutual`, the services show that certificate.
    secret: ""
    mutual: false
  # For each project, the durable consumers that its subscriber may have, as in `shop: [tickets]`. The user is the
  # project's id, the consumer is then `shop_tickets`, and the password is in the Secret FULLNAME-subscriber-shop.
  subscribers: {}

tls:
  # For gRPC: a Secret with `tls.crt`, `tls.key` and `ca.crt`, as cert-manager makes it, for the name FULLNAME.
  secret: ""
  # Every client needs a certificate of that authority.
  mutual: false

service:
  type: ClusterIP
  annotations: {}

ingress:
  # The host of the console, and of the routes for reports and for sentry-cli. Empty for no Ingress.
  host: ""
  className: ""
  # Dumps and uploads are large, and ingress-nginx refuses more than 1 MB unless it is told otherwise. Give any other
  # controller a limit of 300 MiB, and a minute to answer.
  annotations:
    nginx.ingress.kubernetes.io/proxy-body-size: 300m
  tlsSecret: ""
  # A second Ingress, for gRPC. Most controllers need an annotation that names the protocol.
  grpcHost: ""
  grpcAnnotations:
    nginx.ingress.kubernetes.io/proxy-body-size: "0"

networkPolicy:
  enabled: true
  # Peers, as in a NetworkPolicy. Who may reach the API and the console; empty for anybody.
  clients: []
  # Who may subscribe to the chart's own NATS.
  subscribers: [{namespaceSelector: {}}]
  # Who may read metrics, whose port also serves the console; empty for the clients, or else for every pod.
  scrapers: []
  # Egress rules for the pods that run users' code, such as for `download-hosts`. Without any, a Job reaches only symex.
  workerEgress: []

monitoring:
  # Where to export traces, by OTLP over gRPC, such as http://collector:4317.
  otlpEndpoint: ""
  # A PodMonitor and a PrometheusRule, for the Prometheus operator.
  operator: false
  # A ConfigMap that Grafana's sidecar loads.
  dashboard: false
  labels: {}
