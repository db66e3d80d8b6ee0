# Tests of the chart's alert rules, which check-deploy runs with `promtool test rules`.
rule_files: [../../deploy/helm/inquest/files/alerts.yaml]
tests:
  - name: a healthy server raises no alerts
    interval: 1m
    input_series:
      - {series: 'inquest_ready{instance="a"}', values: 1x60}
      - {series: 'inquest_replicas{instance="a",role="bucket"}', values: 1x60}
      - {series: 'inquest_resting{instance="a",role="bucket"}', values: 0x60}
      - {series: 'inquest_lag_seconds{role="bucket",log="work"}', values: 4x60}
      - {series: 'inquest_log_fullness_ratio{log="work"}', values: 0.3x60}
      - {series: 'inquest_log_fullness_ratio{log="events"}', values: 1x60}
      - {series: 'inquest_drops_total{source="sentry",reason="malformed"}', values: 0+9x60}
      - {series: 'inquest_drops_total{source="sentry",reason="sdk_sample_rate"}', values: 0+9x60}
      - {series: 'inquest_calls_total{code="NotFound"}', values: 0+9x60}
      - {series: 'inquest_outbox_messages{role="bucket"}', values: 0 5000 0x58}
      - {series: 'inquest_dead_letters{role="bucket"}', values: 0x60}
      - {series: 'inquest_notifications_total{format="slack",outcome="retried"}', values: 0 2x59}
      - {series: 'inquest_disk_free_bytes{instance="a"}', values: 9000000000-1000x60}
      - {series: inquest_blob_fullness_ratio, values: 0.5x60}
      - {series: 'inquest_kubernetes_jobs_total{outcome="failed"}', values: 0x40 1x20}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 50m, exp_samples: []}
  - name: every problem raises an alert
    interval: 1m
    input_series:
      - {series: 'inquest_ready{instance="a"}', values: 0x60}
      - {series: 'inquest_replicas{instance="a",role="bucket"}', values: 3x60}
      - {series: 'inquest_resting{instance="a",role="bucket"}', values: 1x60}
      - {series: 'inquest_lag_seconds{role="bucket",log="work"}', values: 0+60x60}
      - {series: 'inquest_log_fullness_ratio{log="work"}', values: 0.9x60}
      - {series: 'inquest_drops_total{source="sentry",reason="backlog"}', values: 0+9x60}
      - {series: 'inquest_drops_total{source="sentry",reason="skipped_attachmentpastquota"}', values: 0+9x60}
      - {series: 'inquest_drops_total{source="otlp",reason="quota"}', values: 0+9x60}
      - {series: 'inquest_drops_total{source="otlp",reason="too_large"}', values: 0+9x60}
      - {series: 'inquest_drops_total{source="sentry",reason="sdk_queue_overflow"}', values: 0+9x60}
      - {series: 'inquest_drops_total{source="events",reason="expired"}', values: 7x60}
      - {series: 'inquest_calls_total{code="Unavailable"}', values: 0+9x60}
      - {series: 'inquest_outbox_messages{role="bucket"}', values: 5000x60}
      - {series: 'inquest_dead_letters{role="bucket"}', values: 1x60}
      - {series: 'inquest_notifications_total{format="slack",outcome="failed"}', values: 0 1x59}
      - {series: 'inquest_disk_free_bytes{instance="a"}', values: 9000000000-90000000x60}
      - {series: inquest_blob_fullness_ratio, values: 0.8x60}
      - {series: 'inquest_kubernetes_jobs_total{outcome="failed"}', values: 0+1x60}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: "{}", value: 18}]
  - name: missing metrics raise an alert
    alert_rule_test:
      - eval_time: 10m
        alertname: InquestDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Prometheus is not scraping any Inquest process.}
