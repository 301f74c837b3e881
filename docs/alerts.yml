# Example Prometheus rules for Portico. operations.md describes the metrics.
# The thresholds are a start; fit them to your traffic.
groups:
  - name: portico-freshness
    rules:
      - alert: PorticoLeaseLost
        expr: portico_lease == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not caught up with Kafka"
          description: Answers are still current, but each one in use is checked with its upstream every max_lag. /readyz gives the cause.

      - alert: PorticoLeaseFlapping
        expr: changes(portico_lease[15m]) > 6
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing its lease"
          description: Kafka is slow to answer, or notifications.max_lag is too short for it.

      - alert: PorticoMissedNotifications
        expr: sum by (upstream) (increase(portico_audit_missed_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.upstream }} changed without a notification"
          description: Clients see its old answers until the audit finds them. The console names the URL pattern whose events are missing.

      - alert: PorticoRecordsLost
        expr: increase(portico_kafka_gaps_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Kafka lost records before {{ $labels.instance }} read them"
          description: The replica is checking what it had kept. Look at the topic's retention, and whether it was created anew.

      - alert: PorticoTopicUnproven
        expr: min by (topic) (portico_topic_ok) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topic }} is missing, behind, or silent past its heartbeat"
          description: The upstreams that depend on it have no lease. If it is silent, look at its producer.

      - alert: PorticoRecordsUnreadable
        expr: max by (topic) (increase(portico_topic_records_total{result=~"skipped|unexpected"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topic }} has records that cannot be read in full, or that hold odd values"
          description: What an unreadable one may concern is checked again, which costs calls. The console and the log name the fix.

      # Remove this one if the topic also carries events of services that Portico does not call.
      - alert: PorticoEventsUnmatched
        expr: increase(portico_events_total{result="unmatched"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} gets events whose URLs name no upstream"
          description: If a service spells its URLs another way, add that spelling to the upstream's aliases.

  - name: portico-serving
    rules:
      - alert: PorticoRequestsFailing
        expr: |
          sum by (endpoint) (rate(portico_requests_total{outcome=~"failed|shed"}[5m]))
            / sum by (endpoint) (rate(portico_requests_total[5m])) > 0.02
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.endpoint }} gets a 5xx"

      - alert: PorticoPagesDegraded
        expr: |
          sum by (endpoint) (rate(portico_requests_total{outcome=~"partial|stale"}[5m]))
            / sum by (endpoint) (rate(portico_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.endpoint }} is partial or stale"

      - alert: PorticoBreakerOpen
        expr: max by (upstream) (portico_upstream_breaker_open) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.upstream }} is failing, and is no longer being called"

      - alert: PorticoReloadRefused
        expr: portico_reload_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its new config"
          description: The old one is still in force. The log and the console give the reason.

  - name: portico-writes
    rules:
      - alert: PorticoWritesUnannounced
        expr: portico_writes_unannounced > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot announce its writes to Kafka"
          description: Other replicas may show what those writes replaced.

      - alert: PorticoJobsAbandoned
        expr: max(increase(portico_jobs_abandoned_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: Jobs or callbacks expired before they were done
