title: sparktune
uid: sparktune
schemaVersion: 39
time: {from: now-7d, to: now}
templating:
  list:
    - {name: source, label: Prometheus, type: datasource, query: prometheus}
panels:
  - title: Cost saved by policies
    id: 1
    type: stat
    gridPos: {x: 0, "y": 0, w: 6, h: 4}
    datasource: {type: prometheus, uid: $source}
    targets:
      - refId: A
        expr: sum(sparktune_policy_saved_cost)
  - title: Recurring jobs
    id: 2
    type: stat
    gridPos: {x: 6, "y": 0, w: 6, h: 4}
    datasource: {type: prometheus, uid: $source}
    targets:
      - refId: A
        expr: sum(sparktune_policy_jobs)
  - title: Core-hours of trials
    id: 3
    type: stat
    gridPos: {x: 12, "y": 0, w: 6, h: 4}
    datasource: {type: prometheus, uid: $source}
    targets:
      - refId: A
        expr: sum(increase(sparktune_trial_core_hours_total[$__range]))
  - title: Jobs late at their limits
    id: 4
    type: stat
    gridPos: {x: 18, "y": 0, w: 6, h: 4}
    datasource: {type: prometheus, uid: $source}
    targets:
      - refId: A
        expr: sum(sparktune_policy_late_jobs)
  - title: Cost saved, by policy
    id: 5
    type: timeseries
    gridPos: {x: 0, "y": 4, w: 12, h: 8}
    datasource: {type: prometheus, uid: $source}
    targets:
      - refId: A
        expr: sum by (namespace, policy) (sparktune_policy_saved_cost)
        legendFormat: "{{namespace}}/{{policy}}"
  - title: Trials an hour, by outcome
    id: 6
    type: timeseries
    gridPos: {x: 12, "y": 4, w: 12, h: 8}
    datasource: {type: prometheus, uid: $source}
    targets:
      - refId: A
        expr: sum by (outcome) (increase(sparktune_trials_total[1h]))
        legendFormat: "{{outcome}}"
  - title: Tunings a day, by verdict
    id: 7
    type: timeseries
    gridPos: {x: 0, "y": 12, w: 12, h: 8}
    datasource: {type: prometheus, uid: $source}
    targets:
      - refId: A
        expr: sum by (result) (increase(sparktune_jobs_finished_total[1d]))
        legendFormat: "{{result}}"
  - title: Failed passes a second
    id: 8
    type: timeseries
    gridPos: {x: 12, "y": 12, w: 12, h: 8}
    datasource: {type: prometheus, uid: $source}
    targets:
      - refId: A
        expr: sum(rate(sparktune_reconcile_errors_total[$__rate_interval]))
        legendFormat: "errors"
  - title: A pass, 95th percentile
    id: 9
    type: timeseries
    gridPos: {x: 0, "y": 20, w: 12, h: 8}
    datasource: {type: prometheus, uid: $source}
    fieldConfig: {defaults: {unit: s}}
    targets:
      - refId: A
        expr: histogram_quantile(0.95, sum by (le) (rate(sparktune_reconcile_seconds_bucket[$__rate_interval])))
        legendFormat: "pass"
  - title: The webhook, 99th percentile
    id: 10
    type: timeseries
    gridPos: {x: 12, "y": 20, w: 12, h: 8}
    datasource: {type: prometheus, uid: $source}
    fieldConfig: {defaults: {unit: s}}
    targets:
      - refId: A
        expr: histogram_quantile(0.99, sum by (le) (rate(sparktune_admission_seconds_bucket[$__rate_interval])))
        legendFormat: "answer"
