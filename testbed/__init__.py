"""Simulated jobs, and real servers on loopback, that the tests and the benchmarks share."""

import os
import socket
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
SPARKTUNE = Path(sys.executable).with_name("sparktune")
os.environ["PATH"] = os.pathsep.join([str(ROOT / ".tools/cluster/bin"), os.environ["PATH"]])
KUBEFLOW = Path(os.environ["KUBEFLOW_DIR"]) if os.environ.get("KUBEFLOW_DIR") else None


def kubeflow_files(folder):
    return sorted((KUBEFLOW / folder).glob("*.yaml")) if KUBEFLOW else []


_given_ports = set()


def free_port():
    """Never gives a port twice, as the kernel may until something listens on it."""
    while True:
        with socket.socket() as listener:
            listener.bind(("127.0.0.1", 0))
            if (port := listener.getsockname()[1]) not in _given_ports:
                _given_ports.add(port)
                return port


def eventually(probe, what, seconds=120, pause=0.1):
    """Polls `probe` and returns its first true value. The time limit is only there to end a hang."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return value
