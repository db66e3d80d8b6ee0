jobs: {enabled: false}
nats: {url: "nats://nats.example.com:4333"}
services: {symex: {natsSecret: symex-login}}
monitoring: {otlpEndpoint: "https://collector.example.com"}
