"""Keeps the nodes' latest load at hand. It also serves the alert rule and `doctor`, which cannot ask Prometheus."""

import threading
import time

from sparktune.api.trial import NodeLoad
from sparktune.controllers import metrics
from sparktune.telemetry.limits import LIMITS
from sparktune.telemetry.prometheus import Prometheus
from sparktune.telemetry.promql import NoAnswer


class NodeLoadPoller:
    def __init__(self, prometheus: Prometheus) -> None:
        self._prometheus = prometheus
        self.latest: NodeLoad | NoAnswer | None = None
        """It is None until Prometheus has been asked once."""

    @property
    def state(self) -> str:
        if isinstance(latest := self.latest, NoAnswer):
            return f"{latest.reason}: {latest}"
        return "ok" if latest else "NotAskedYet: the operator has just started"

    def start(self) -> None:
        threading.Thread(target=self._poll, name="node-load", daemon=True).start()

    def _poll(self) -> None:
        while True:
            try:
                self.latest = self._prometheus.load()
            except NoAnswer as unknown:
                self.latest = unknown
            metrics.NODE_LOAD_KNOWN.set(isinstance(self.latest, NodeLoad))
            time.sleep(LIMITS.load_poll_seconds)
