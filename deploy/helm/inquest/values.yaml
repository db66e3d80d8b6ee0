# The values of the Inquest chart. In these comments, FULLNAME is the prefix of the chart's object names. It is the
# release's name if that contains "inquest", and otherwise the release's name followed by "-inquest".

# The image that runs the services: the target `inquest` of deploy/Containerfile.
# In both images, an empty tag means the chart's appVersion.
image:
  repository: inquest
  tag: ""
# The image for builds that name no image of their own: the target `worker` of deploy/Containerfile. If your builds
# need more libraries or tools, derive an image from the worker image and name it here.
workerImage:
  repository: inquest-worker
  tag: ""
# The pull policy and the pull Secrets for all pods, including the pods of Jobs.
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# The URL at which SDKs and browsers reach Inquest. DSNs and links to the console start with this URL. The default is
# the address of the Ingress, or else the address of the Service.
publicUrl: ""

# The name of a Secret that has the administrator's token under the key `token`. If the name is empty, the chart
# creates a Secret with a random token, and preserves it when you upgrade or uninstall.
adminSecret: ""

# Projects with their quotas and programs, in the format of `inquest apply`. A Job applies them after each installation
# and upgrade. For example:
#   shop:
#     quota: {reports_per_minute: 6000}
#     programs:
#       ledger: {repository: "https://ci:${GIT_TOKEN}@git.example.com/shop/ledger"}
projects: {}
# The name of a Secret that supplies the variables in `projects`. Each ${NAME} is replaced by the Secret's key NAME.
projectsSecret: ""

# Settings for all services. The keys are the flags of `inquest serve`, as in `repository-hosts: [git.example.com]` or
# `budget: 2m`. Notifications need `webhook-hosts`, such as `[hooks.slack.com]`. Email needs `mail-from` and `smtp-url`.
# The settings are stored in a ConfigMap, so do not put passwords here. If the SMTP URL has a password, set
# INQUEST_SMTP_URL from a Secret in `services.bucket.env` instead.
settings: {}

# Settings for the Kubernetes Jobs that build and run users' code. Each Job uses the image of the build that it tests.
jobs:
  # If false, users' code runs in the symex service's own pod. That pod then uses `workerImage`, and the images of
  # builds are ignored.
  enabled: true
  # The registries and paths that builds' images may come from, such as `registry.example.com/{project}`. Anyone who can
  # register a build can read every image that this list allows for their project.
  registries: []
  # The maximum number of Jobs that a project may have at once, unless the project's quota sets `concurrent_jobs`.
  perProject: 4
  # The namespace for the Jobs. It must already exist and contain the `imagePullSecrets`. The default is the release's
  # namespace.
  namespace: ""
  # How long it may take to schedule a Job's pod, pull its image and start it.
  startTimeout: 5m
  # How long a Job's pod may run after it has started, in addition to the budget for generating tests.
  timeLimit: 2h
  # The resource requests and limits of each Job's pod.
  resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {cpu: "2", memory: 8Gi, ephemeral-storage: 20Gi}}
  # `jobs` also accepts these settings for the Jobs' pods: env, volumes, volumeMounts, nodeSelector, tolerations,
  # affinity, podAnnotations, runtimeClassName, priorityClassName and runAsUser.

# The storage class of all persistent volumes. An empty name means the cluster's default class.
storageClass: ""

# Each service's number of replicas, the size of each replica's volume, and each replica's resources.
#
# Each service also accepts env, volumes, volumeMounts, nodeSelector, tolerations, affinity and podAnnotations. With an
# existing NATS, `natsSecret` names a Secret with a separate login for the service, in the format of `nats.secret`.
#
# The chart rejects an upgrade that changes a volume's size, or the number of replicas of any service other than ingest
# and the console. The error message lists the steps to take. One of these steps sets the service's `resizeFrom` to the
# old number of replicas, which lets the upgrade proceed.
services:
  ingest:
    # With two replicas, one receives reports while the other is upgraded or moved.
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
  # The URL of an existing NATS with JetStream. If the URL is empty, the chart runs its own NATS.
  url: ""
  # For an existing NATS, the name of a Secret with the keys `user` and `password`.
  secret: ""
  # For an existing NATS, the name of a Secret with a NATS credentials file under the key `creds`.
  credsSecret: ""
  # The number of NATS servers: 1, 3 or 5. Each stream is stored on up to three servers. By default, a new installation
  # gets 3 servers, and an upgrade keeps the current number. With `url`, set this value to the number of servers of the
  # existing NATS. The default is then 1.
  replicas: null
  # The image for the NATS servers, such as the official `nats:2.11-alpine`. The default is the Inquest image, which
  # includes the NATS package of its Linux distribution.
  image: ""
  # The size of each NATS server's volume, at least 6Gi. NATS may use 90% of the volume. Of that space, 4 GiB is left
  # for reports and events, and blobs may use the rest. For an existing NATS, set `nats-blob-mib` in `settings` instead.
  storage: 50Gi
  resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 4Gi}}
  tls:
    # The name of a Secret that enables TLS for NATS. The Secret needs the key `ca.crt`. For the chart's own NATS, it
    # also needs `tls.crt` and `tls.key`, with a certificate for the names FULLNAME-nats and *.FULLNAME-nats.
    secret: ""
    # If true, the services present the certificate in that Secret to NATS as their client certificate.
    mutual: false
  # NATS users that can subscribe to one project's events. Each key is a project's id, and each value lists the durable
  # consumers that the user may create. For example, `shop: [tickets]` creates the user `shop`, which may use the
  # consumer `shop_tickets`. The user's password is in the Secret FULLNAME-subscriber-shop.
  subscribers: {}

tls:
  # The name of a Secret that enables TLS for gRPC. The Secret needs the keys `tls.crt`, `tls.key` and `ca.crt`, as
  # cert-manager creates them. The certificate must be valid for the name FULLNAME.
  secret: ""
  # If true, every gRPC client must present a certificate that is signed by the authority in `ca.crt`.
  mutual: false

# The type and annotations of the Service FULLNAME, which serves gRPC on port 7420 and receives reports on port 7421.
service:
  type: ClusterIP
  annotations: {}

ingress:
  # The host name for the console, and for the routes that receive reports and serve sentry-cli. If the name is empty,
  # the chart does not create this Ingress.
  host: ""
  # The Ingress class. An empty name means the cluster's default class.
  className: ""
  # The annotations of the Ingress. Dumps and uploads are large, and ingress-nginx rejects bodies above 1 MB by default.
  # With any other controller, allow bodies of 300 MiB and set a response timeout of at least one minute.
  annotations:
    nginx.ingress.kubernetes.io/proxy-body-size: 300m
  # The name of a Secret with the TLS certificate for `host` and `grpcHost`.
  tlsSecret: ""
  # The host name of a second Ingress, for gRPC. If the name is empty, the chart does not create this Ingress.
  grpcHost: ""
  # The annotations of the gRPC Ingress. Most controllers need an annotation that names the backend's protocol.
  grpcAnnotations:
    nginx.ingress.kubernetes.io/proxy-body-size: "0"

networkPolicy:
  # If true, the chart creates network policies. Each list of peers below has the format of `from` in a NetworkPolicy.
  enabled: true
  # The peers that may reach the API and the console. An empty list allows anyone.
  clients: []
  # The peers that may connect to the chart's own NATS, if `nats.subscribers` is set. The default allows every pod.
  subscribers: [{namespaceSelector: {}}]
  # The peers that may read metrics. The metrics port also serves the console, so these peers can reach the console too.
  # An empty list allows the peers in `clients`, or every pod if `clients` is also empty.
  scrapers: []
  # Egress rules for the pods that run users' code, for example to reach the hosts in the setting `download-hosts`.
  # Without any rules, a Job can reach only the symex service.
  workerEgress: []

monitoring:
  # The endpoint to which distributed traces are exported with OTLP over gRPC, such as http://collector:4317.
  otlpEndpoint: ""
  # If true, the chart creates a PodMonitor and a PrometheusRule for the Prometheus operator.
  operator: false
  # If true, the chart creates a ConfigMap with a dashboard, which Grafana's sidecar loads.
  dashboard: false
  # Additional Kubernetes labels for the PodMonitor, the PrometheusRule and the dashboard's ConfigMap.
  labels: {}
