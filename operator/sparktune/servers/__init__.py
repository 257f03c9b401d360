"""Holds a live server's service level. It needs neither torch nor Kubernetes."""
