groups:
  - name: sparktune
    rules:
      - alert: SparktuneDown
        expr: absent(up{job="sparktune"} == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The operator is down. Tunings wait, and production runs have their own settings.
      - alert: SparktuneDownWithDependentJobs
        expr: max by (namespace, policy) (last_over_time(sparktune_policy_dependent_jobs[7d])) > 0 and on () absent(up{job="sparktune"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            The operator is down, so jobs of policy {{ $labels.namespace }}/{{ $labels.policy }} will run out of memory or
            miss their deadline. `kubectl get sparktuninghistories -o wide` gives the command that makes their settings permanent.
      - alert: SparktuneRunNotTuned
        # The count starts again with the operator, which is just when such runs are found.
        expr: >-
          sparktune_policy_missed_runs_total > 0
          unless sparktune_policy_missed_runs_total == (sparktune_policy_missed_runs_total offset 1h)
        labels: {severity: warning}
        annotations:
          summary: A run of policy {{ $labels.namespace }}/{{ $labels.policy }} started without the settings that it needs.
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
