"""Reads the load on the cluster's nodes from node-exporter's metrics in Prometheus, and pods' use from cAdvisor's."""

import re
import statistics
from dataclasses import dataclass
from datetime import datetime

from sparktune.api.trial import NodeLoad, PodRecord
from sparktune.spark.units import MIB
from sparktune.telemetry.limits import LIMITS
from sparktune.telemetry.promql import Endpoint, NoAnswer, PromQL

_LEAST_SCRAPES = 10


class PrometheusConfig(Endpoint):
    selector: str = ""
    node_label: str = "node"


@dataclass(frozen=True)
class CpuShares:
    node: float
    neighbours: float | None


class Prometheus:
    def __init__(self, config: PrometheusConfig) -> None:
        client = PromQL(config)
        self._query, self.check_available = client.query, client.check_available
        self._selector = config.selector
        self._node_label = config.node_label
        self._idle = self._series("node_cpu_seconds_total", 'mode="idle"')

    def load(self) -> NodeLoad:
        """The load averages are divided by each node's cores, so that one model fits any cluster."""
        cores = f"count by (instance) (count by (instance, cpu) ({self._idle}))"
        queries = [f"max by (instance) ({self._series(f'node_load{minutes}')}) / {cores}" for minutes in (1, 5, 15)]
        per_node = [[value for _, value in self._query(query)] for query in queries]
        if not all(per_node):
            raise NoAnswer("NoNodeMetrics", "Prometheus has no node_load1: is node-exporter scraped?")
        mean, peak = ([round(summary(values), 3) for values in per_node] for summary in (statistics.fmean, max))
        return NodeLoad(mean=mean, max=peak)

    def cpu_during(self, namespace: str, pods: list[PodRecord], start: datetime, end: datetime) -> CpuShares:
        """Returns how busy these pods' nodes were and, if cAdvisor is scraped, how much came from other pods."""
        seconds = max(1, round((end - start).total_seconds()))
        hosts = {host for pod in pods for host in (pod.node, pod.host_ip) if host}
        idle_rate = f"by (instance, {self._node_label}) (rate({self._idle}[{seconds}s]))"
        idle = self._sum_over_hosts(f"sum {idle_rate}", hosts, end)
        cores = self._sum_over_hosts(f"count {idle_rate}", hosts, end)
        if not cores:
            raise NoAnswer("NoNodeMetrics", "Prometheus has no CPU figures for the trial's nodes")
        busy = min(1.0, max(0.0, 1 - idle / cores))
        own = self._own_core_seconds(namespace, pods, seconds, end) if seconds >= LIMITS.pod_cpu_min_seconds else None
        return CpuShares(round(busy, 3), None if own is None else round(max(0.0, busy - own / cores / seconds), 3))

    def working_set_mib(self, namespace: str, pods: list[PodRecord], start: datetime, end: datetime) -> float | None:
        """Returns the largest working set of any of the pods' containers, or None if they were scraped too seldom."""
        seconds = max(1, round((end - start).total_seconds()))
        window = f"{_of_containers('container_memory_working_set_bytes', namespace, pods)}[{seconds}s]"
        query = f"max(max_over_time({window})) and max(count_over_time({window})) >= {_LEAST_SCRAPES}"
        samples = self._query(query, end) if pods else []
        return round(samples[0][1] / MIB, 1) if samples else None

    def _own_core_seconds(self, namespace: str, pods: list[PodRecord], seconds: int, end: datetime) -> float | None:
        series = _of_containers("container_cpu_usage_seconds_total", namespace, pods)
        samples = self._query(f"sum(max by (pod, container) (max_over_time({series}[{seconds}s])))", end)
        return samples[0][1] if samples else None

    def _sum_over_hosts(self, query: str, hosts: set[str], at: datetime) -> float:
        total = 0.0
        for labels, value in self._query(query, at):
            address = re.sub(r":\d+$", "", labels.get("instance", "")).strip("[]")
            if address in hosts or labels.get(self._node_label) in hosts:
                total += value
        return total

    def _series(self, name: str, *matchers: str) -> str:
        return f"{name}{{{','.join(filter(None, [*matchers, self._selector]))}}}"


def _of_containers(metric: str, namespace: str, pods: list[PodRecord]) -> str:
    # Kubernetes names hold no quotes or backticks, so only their dots need escaping.
    names = "|".join(re.escape(pod.name) for pod in pods)
    return f'{metric}{{namespace="{namespace}",pod=~`{names}`,container!~"|POD"}}'
