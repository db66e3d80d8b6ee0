groups:
  - name: inquest
    rules:
      - alert: InquestDown
        expr: absent(inquest_ready)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus is not scraping any Inquest process."
      - alert: InquestNotReady
        expr: inquest_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not ready. See its /readyz for the reason."
      - alert: InquestReplicaMissing
        expr: count by (role) (inquest_replicas) < max by (role) (inquest_replicas)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "A replica of {{ $labels.role }} is missing, so work for its programs is waiting."
      - alert: InquestResting
        expr: max by (role) (inquest_resting) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.role }} is paused or is waiting for a restore. See `inquest services list`."
      - alert: InquestLagging
        expr: max by (role, log) (inquest_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.role }} is over five minutes behind on {{ $labels.log }}."
      - alert: InquestQueueFilling
        expr: max(inquest_log_fullness_ratio{log="work"}) > 0.7
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The queue of reports is nearly full. Once it is full, new reports are rejected."
      - alert: InquestBlobsFilling
        expr: max(inquest_blob_fullness_ratio) > 0.75
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Blob storage on NATS is nearly full. Once it is 90% full, dumps and attachments are dropped."
      - alert: InquestJobsNotStarting
        expr: sum(increase(inquest_kubernetes_jobs_total{outcome="failed"}[30m])) > 2
        labels: {severity: warning}
        annotations:
          summary: "The pods of Kubernetes Jobs are failing to start. See `inquest jobs list` for the reasons."
      - alert: InquestRefusingReports
        expr: sum by (reason) (rate(inquest_drops_total{reason=~"backlog|too_many_.*|unavailable"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Reports are being rejected ({{ $labels.reason }}). Sentry's SDKs do not retry them."
      - alert: InquestDroppingReports
        expr: sum by (source, reason) (increase(inquest_drops_total{reason=~"quota|too_large|timeout|truncated|skipped_attachmentpastquota"}[15m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "Reports or attachments from {{ $labels.source }} keep being dropped ({{ $labels.reason }})."
      - alert: InquestClientsLosingReports
        expr: sum by (reason) (increase(inquest_drops_total{reason=~"sdk_(.*_overflow|ratelimit_backoff|network_error|send_error|internal_sdk_error)"}[15m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "Sentry's SDKs report that they keep discarding errors: {{ $labels.reason }}."
      - alert: InquestMessagesExpired
        expr: sum by (source) (inquest_drops_total{reason="expired"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages of {{ $labels.source }} expired while a service was down."
      - alert: InquestCallsFailing
        expr: sum(rate(inquest_calls_total{code=~"Unavailable|Internal|DataLoss|Unknown|5.."}[5m])) / sum(rate(inquest_calls_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of calls are failing with server errors."
      - alert: InquestEventsStuck
        expr: min_over_time(inquest_outbox_messages[10m]) > 1000
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.role }} cannot publish its events."
      - alert: InquestDeadLetters
        expr: sum by (role) (inquest_dead_letters) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.role }} has messages or tasks that it could not process. See `inquest dead-letters list`."
      - alert: InquestNotificationsFailing
        expr: >-
          sum by (format) (increase(inquest_notifications_total{outcome="failed"}[1h])) > 0
          or sum by (format) (increase(inquest_notifications_total{outcome="retried"}[1h])) > 8
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.format }} notifications are not being delivered. See `inquest notifications list`."
      - alert: InquestDataDamaged
        expr: sum by (instance, outcome) (inquest_damaged_files) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has found damaged data ({{ $labels.outcome }}). See `inquest doctor`."
      - alert: InquestDiskFilling
        expr: predict_linear(inquest_disk_free_bytes[1h], 6 * 3600) < 0 or inquest_disk_free_bytes < 2 ^ 28
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} is full, or will be within six hours."
