"""The threads that wait for outside systems, so that no reconcile has to. One that is slow delays only its own."""

from concurrent.futures import ThreadPoolExecutor

from sparktune.telemetry.stores import Stores


class Pools:
    def __init__(self) -> None:
        self.drivers = ThreadPoolExecutor(16, "driver")
        self.silent_drivers = ThreadPoolExecutor(4, "silent-driver")
        """A driver that gave no answer last time is asked here, where it cannot crowd out those that do."""
        self.kubelets = ThreadPoolExecutor(16, "driver-log")
        self.prometheus = ThreadPoolExecutor(4, "prometheus")
        self.stores = Stores()
