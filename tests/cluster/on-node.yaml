image: {repository: localhost/inquest, tag: test}
workerImage: {repository: localhost/worker, tag: test}
imagePullPolicy: Never
settings:
  repositories: [/repositories]
projects:
  shop:
    programs:
      ledger: {repository: /repositories/ledger}
services:
  commitsearch:
    volumes: [{name: repositories, persistentVolumeClaim: {claimName: repositories}}]
    volumeMounts: [{name: repositories, mountPath: /repositories, readOnly: true}]
