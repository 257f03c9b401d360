"""These are the chart's prices too. They stand apart so that `--help` can show them without loading the catalogue."""

CORE_HOUR, GIB_HOUR = 0.04, 0.005
