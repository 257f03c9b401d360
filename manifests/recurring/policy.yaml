# Tunes the schedules of this namespace that carry both labels, from their own runs.
# It needs the chart's webhook.enabled. See docs/recurring-jobs.md.
apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningPolicy
metadata:
  name: nightly
spec:
  selector:
    matchLabels: {team: data, sparktune.dev/tune: "true"}
  mode: Tune
  objective: {minimize: cost}
