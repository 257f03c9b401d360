"""Where a trial runs, and what can be seen of it there."""
