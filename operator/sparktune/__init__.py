"""Makes Spark jobs faster or cheaper, and proves it."""
