image: {repository: localhost/inquest, tag: test}
workerImage: {repository: localhost/worker, tag: test}
imagePullPolicy: Never
settings:
  repositories: [/repositories]
projects:
  shop:
    quota: {investigations_per_hour: 1000}
    programs:
      ledger: {repository: /repositories/ledger}
      service: {repository: /repositories/service}
jobs:
  registries: [localhost]
  # The node may have only two cores.
  resources: {requests: {cpu: 100m}}
services:
  commitsearch:
    volumes: [{name: repositories, persistentVolumeClaim: {claimName: repositories}}]
    volumeMounts: [{name: repositories, mountPath: /repositories, readOnly: true}]
