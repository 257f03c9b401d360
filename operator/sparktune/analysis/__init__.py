"""What a job's runs say about it. No I/O."""
