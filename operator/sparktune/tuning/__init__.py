"""What a SparkTuningJob does next, as a pure function of its plan and its trials so far."""
