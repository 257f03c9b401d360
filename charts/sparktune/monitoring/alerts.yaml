groups:
  - name: sparktune
    rules:
      - alert: SparktuneDown
        expr: absent(up{job="sparktune"} == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The operator is down. Nothing stops running trials, and production runs have their own settings.
      - alert: SparktuneRetrying
        expr: sum(rate(sparktune_reconcile_errors_total[10m])) > 0.02
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Passes keep failing. The operator's log names the job and the cause.
      - alert: SparktuneLostNodeLoad
        expr: sparktune_node_load_known == 0 and max_over_time(sparktune_node_load_known[1d]) == 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Prometheus no longer gives node load. `kubectl sparktune doctor` says why.
      - alert: SparktuneDeadlineMissed
        expr: sparktune_policy_late_jobs > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Policy {{ $labels.namespace }}/{{ $labels.policy }} cannot hold its deadline within its limits.
