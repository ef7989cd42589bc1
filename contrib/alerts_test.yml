# Run with: promtool test rules contrib/alerts_test.yml
rule_files: [alerts.yml]

tests:
  - name: a healthy fleet with passing troubles
    interval: 1m
    input_series:
      - {series: 'up{job="syncd", instance="a"}', values: 1x10 0x3 1x80}
      - {series: 'syncd_pipeline_stale_seconds{pipeline="p"}', values: 1300x5 stale}
      - {series: 'syncd_pipeline_failing_seconds{pipeline="p"}', values: 0+60x10 stale}
      - {series: 'syncd_pipeline_drift_rows{pipeline="p"}', values: 3x20 stale}
      - {series: 'syncd_pipeline_warning{pipeline="p"}', values: 1x20 stale}
      - {series: syncd_jobs_longest_wait_seconds, values: 400x5 2x85}
      - {series: 'syncd_pipeline_inbox_depth{pipeline="p"}', values: 20000x5 40x85}
      - {series: syncd_source_requests_total, values: 0+100x90}
      - {series: syncd_source_throttled_total, values: 0+1x90}
      - {series: syncd_worker_deaths_total, values: 0x20 1x70}
      - {series: syncd_files_not_applied, values: 1x5 0x85}
      - {series: 'syncd_pipeline_reads_projected{pipeline="p"}', values: 8811x90}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[90m])', eval_time: 90m}

  - name: nothing is scraped
    interval: 1m
    alert_rule_test:
      - alertname: SyncdDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: syncd, severity: critical}
            exp_annotations: {summary: syncd  or its store does not answer}

  - name: each trouble fires once, though two daemons report it
    interval: 1m
    input_series:
      - {series: 'up{job="syncd", instance="c"}', values: 0x90}
      - {series: 'syncd_pipeline_stale_seconds{pipeline="p", instance="a"}', values: 3600x90}
      - {series: 'syncd_pipeline_stale_seconds{pipeline="p", instance="b"}', values: 3590x90}
      - {series: 'syncd_pipeline_failing_seconds{pipeline="p", instance="a"}', values: 0+60x90}
      - {series: 'syncd_pipeline_failing_seconds{pipeline="p", instance="b"}', values: 0+60x90}
      - {series: 'syncd_pipeline_drift_rows{pipeline="p", instance="a"}', values: 3x90}
      - {series: 'syncd_pipeline_drift_rows{pipeline="p", instance="b"}', values: 3x90}
      - {series: 'syncd_pipeline_warning{pipeline="p", instance="a"}', values: 1x90}
      - {series: 'syncd_pipeline_warning{pipeline="p", instance="b"}', values: 1x90}
      - {series: 'syncd_jobs_longest_wait_seconds{instance="a"}', values: 400x90}
      - {series: 'syncd_jobs_longest_wait_seconds{instance="b"}', values: 400x90}
      - {series: 'syncd_pipeline_inbox_depth{pipeline="p", instance="a"}', values: 20000x90}
      - {series: 'syncd_source_requests_total{instance="a"}', values: 0+100x90}
      - {series: 'syncd_source_throttled_total{instance="a"}', values: 0+10x90}
      - {series: 'syncd_worker_deaths_total{instance="a"}', values: 0+1x90}
      - {series: 'syncd_files_not_applied{instance="a"}', values: 1x90}
      - {series: 'syncd_files_not_applied{instance="b"}', values: 1x90}
      - {series: 'syncd_pipeline_reads_projected{pipeline="p", instance="a"}', values: 43200x90}
    alert_rule_test:
      - alertname: SyncdPipelineStale
        eval_time: 11m
        exp_alerts:
          - exp_labels: {pipeline: p, severity: critical}
            exp_annotations: {summary: p is 1h 0m 0s behind}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="SyncdDown"}', value: 1}
          - {labels: '{alertname="SyncdPipelineStale"}', value: 1}
          - {labels: '{alertname="SyncdPipelineFailing"}', value: 1}
          - {labels: '{alertname="SyncdPipelineDrift"}', value: 1}
          - {labels: '{alertname="SyncdPipelineWarning"}', value: 1}
          - {labels: '{alertname="SyncdQueueBacklog"}', value: 1}
          - {labels: '{alertname="SyncdInboxFilling"}', value: 1}
          - {labels: '{alertname="SyncdThrottled"}', value: 1}
          - {labels: '{alertname="SyncdWorkersDying"}', value: 1}
          - {labels: '{alertname="SyncdFilesNotApplied"}', value: 1}
          - {labels: '{alertname="SyncdReadAllowance"}', value: 1}
