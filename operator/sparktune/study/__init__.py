"""One tuning as a pure function: (plan, trials so far) -> what to do next."""
