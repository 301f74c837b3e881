rule_files: [../alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'portico_lease{instance="a"}', values: 1 1 0 0 0 1}
      - {series: 'portico_audit_missed_total{instance="a", upstream="products"}', values: 0 0 0 1 1 1}
      - {series: 'portico_topic_ok{instance="a", topic="rows"}', values: 1 1 0 0 0 1}
      - {series: 'portico_topic_records_total{instance="a", topic="rows", result="unexpected"}', values: 0 0 0 1 1 1}
    promql_expr_test:
      - {eval_time: 2m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
      - eval_time: 4m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="PorticoLeaseLost"}', value: 1}
          - {labels: '{alertname="PorticoMissedNotifications"}', value: 1}
          - {labels: '{alertname="PorticoTopicUnproven"}', value: 1}
          - {labels: '{alertname="PorticoRecordsUnreadable"}', value: 1}
