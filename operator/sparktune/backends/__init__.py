"""This package holds the launchers of Spark jobs. No other package knows what their objects look like."""
