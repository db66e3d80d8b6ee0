adminSecret: own
publicUrl: https://inquest.example.com
nats: {url: "tls://a.example.com:4222,tls://b.example.com:4222", secret: login, credsSecret: creds, replicas: 3, tls: {secret: ca}}
networkPolicy: {enabled: false}
