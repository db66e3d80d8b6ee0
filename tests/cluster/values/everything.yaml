imagePullSecrets: [{name: pull}]
workerImage: {repository: example.com/worker, tag: "7"}
jobs:
  registries: ["registry.example.com/{project}", docker.io/library]
  runtimeClassName: gvisor
  runAsUser: 1000
  nodeSelector: {pool: builds}
  volumes: [{name: libraries, persistentVolumeClaim: {claimName: libraries}}]
  volumeMounts: [{name: libraries, mountPath: /opt/libraries, readOnly: true}]
storageClass: fast
projectsSecret: git
projects:
  shop:
    quota: {reports_per_minute: 6000000}
    programs:
      "cart: v2": {repository: "https://ci:${GIT_TOKEN}@git.example.com/shop/cart"}
settings: {workers: 2, repository-hosts: ["git.example.com/{project}"]}
services:
  ingest: {replicas: 3, podAnnotations: {team: shop}}
  bucket: {replicas: 3, nodeSelector: {disk: ssd}, tolerations: [{key: a, operator: Exists}]}
  commitsearch:
    env: [{name: INQUEST_HISTORY, value: "500"}]
    volumes: [{name: ssh, secret: {secretName: ssh}}]
    volumeMounts: [{name: ssh, mountPath: /home/inquest/.ssh}]
nats:
  replicas: 5
  image: nats:2.11-alpine
  tls: {secret: nats-tls, mutual: true}
  subscribers: {shop: [tickets], my-bank: []}
tls: {secret: tls, mutual: true}
service: {type: LoadBalancer, annotations: {a: b}}
ingress: {host: inquest.example.com, grpcHost: grpc.example.com, className: web, tlsSecret: web, grpcAnnotations: {a: b}}
networkPolicy:
  clients: [{ipBlock: {cidr: 10.0.0.0/8}}]
  workerEgress: [{ports: [{port: 443}]}]
monitoring: {otlpEndpoint: "http://collector:4317", operator: true, dashboard: true, labels: {release: watch}}
