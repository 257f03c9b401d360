"""This package models Spark's settings, pods and runs. It does no I/O."""
