rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="sparktune"}', values: 1x60 0x60}
      - {series: sparktune_reconcile_errors_total, values: 0x60 0+10x60}
      - {series: sparktune_node_load_known, values: 1x60 0x60}
      - {series: 'sparktune_policy_late_jobs{namespace="a",policy="b"}', values: 0x60 1x60}
      - {series: 'sparktune_policy_dependent_jobs{namespace="a",policy="b"}', values: 1x60 stale}
      - {series: 'sparktune_policy_missed_runs_total{namespace="a",policy="b"}', values: 0x60 1x60}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 55m, exp_samples: []}
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 110m
        exp_samples: [{labels: "{}", value: 6}]
