# Runs all of Inquest on one host. Start the server and read its credentials with:
#   REPOSITORIES=~/src docker compose -f deploy/compose.yaml up --detach
#   docker compose -f deploy/compose.yaml exec inquest cat /data/credentials.json
name: inquest
services:
  inquest:
    image: inquest-worker:0.1.0
    build:
      context: ..
      dockerfile: deploy/Containerfile
      target: worker
    command: [up]
    environment:
      INQUEST_PUBLIC_URL: ${PUBLIC_URL:-http://127.0.0.1:7421}
      INQUEST_REPOSITORIES: /repositories
      INQUEST_REPOSITORY_HOSTS:
      INQUEST_WEBHOOK_HOSTS:
      INQUEST_SMTP_URL:
      INQUEST_MAIL_FROM:
      INQUEST_MAIL_DOMAINS:
      INQUEST_LOG_FORMAT: json
    ports:
      - ${BIND:-127.0.0.1}:7420:7420
      - ${BIND:-127.0.0.1}:7421:7421
    volumes:
      - data:/data
      - ${REPOSITORIES:-..}:/repositories:ro
    tmpfs:
      # Builds run in /tmp, so it must allow executables.
      - /tmp:exec,size=2g
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 6g
    restart: unless-stopped
    stop_grace_period: 20s
    healthcheck:
      test: [CMD, inquest, services, list]
      interval: 30s
volumes:
  data:
