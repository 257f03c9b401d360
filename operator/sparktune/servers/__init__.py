"""Tunes a live server to keep its service level. This package needs neither torch nor Kubernetes."""
