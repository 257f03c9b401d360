"""The stage model, which predicts a job's time and cost with other settings from the runs that it has had."""
