"""The launchers of Spark jobs. No other package knows what their objects look like."""
