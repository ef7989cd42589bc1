# Prometheus alert rules for a scrape job named "syncd". docs/on-call.md has a section for each.
# Daemons that share a store all report its pipelines and jobs, hence the max without (instance).
groups:
  - name: syncd
    rules:
      - alert: SyncdDown
        expr: up{job="syncd"} == 0 or absent(up{job="syncd"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "syncd {{ $labels.instance }} or its store does not answer"

      - alert: SyncdPipelineStale
        expr: max without (instance) (syncd_pipeline_stale_seconds)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} is {{ $value | humanizeDuration }} behind"

      - alert: SyncdPipelineFailing
        expr: max without (instance) (syncd_pipeline_failing_seconds) > 15 * 60
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} has been failing for {{ $value | humanizeDuration }}"

      - alert: SyncdPipelineDrift
        expr: max without (instance) (syncd_pipeline_drift_rows)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} rows of {{ $labels.pipeline }} differ from Stripe"

      - alert: SyncdPipelineWarning
        expr: max without (instance) (syncd_pipeline_warning)
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "The status of {{ $labels.pipeline }} has a warning"

      - alert: SyncdQueueBacklog
        expr: max without (instance) (syncd_jobs_longest_wait_seconds) > 5 * 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A job has waited {{ $value | humanizeDuration }} for a worker or a connection"

      - alert: SyncdInboxFilling
        expr: max without (instance) (syncd_pipeline_inbox_depth) > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} webhooks wait for {{ $labels.pipeline }}"

      - alert: SyncdThrottled
        expr: rate(syncd_source_throttled_total[15m]) > 0.05 * rate(syncd_source_requests_total[15m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Stripe answers over 5% of the requests of {{ $labels.instance }} with 429"

      - alert: SyncdWorkersDying
        expr: increase(syncd_worker_deaths_total[30m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "Workers of {{ $labels.instance }} keep crashing or being killed"

      - alert: SyncdFilesNotApplied
        expr: max without (instance) (syncd_files_not_applied) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} files in the folder of pipelines are not applied"

      - alert: SyncdReadAllowance
        expr: max without (instance) (syncd_pipeline_reads_projected) > 10000
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.pipeline }} will make {{ $value }} requests to Stripe in 30 days"
