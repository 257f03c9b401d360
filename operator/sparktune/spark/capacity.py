"""Checks an application against a cluster's nodes, and against a namespace's quotas and limit ranges."""

import math
from dataclasses import dataclass, field
from typing import Any

from sparktune.spark import units
from sparktune.spark.application import ROLES, Application
from sparktune.spark.documents import Json, dig
from sparktune.spark.footprint import Footprint, PodSize, Resources

_AUTO_PROVISIONED = {"karpenter.sh/nodepool", "karpenter.sh/provisioner-name", "cloud.google.com/compute-class"}


@dataclass(frozen=True)
class Capacity:
    """This holds Kubernetes objects as the API gives them. What is not known does not constrain."""

    nodes: list[Json] = field(default_factory=list)
    quotas: list[Json] = field(default_factory=list)
    limit_ranges: list[Json] = field(default_factory=list)

    def limits_for(self, app: Application) -> "ClusterLimits":
        """Placement is never tuned, so one answer serves every trial of an application."""
        nodes = {role: _allocatable([node for node in self.nodes if _admits(node, app, role)]) for role in ROLES}
        quotas = [quota for quota in self.quotas if _covers(quota, app)]
        rules = [rule for item in self.limit_ranges for rule in dig(item, "spec", "limits") or []]
        return ClusterLimits(nodes, quotas, rules)


def node_summary(node: Json) -> Json:
    """Returns the parts of a node that `Capacity` reads. The rest is mostly a long list of images."""
    parts = (("metadata", "labels"), ("spec", "taints"), ("status", "allocatable"))
    return {section: {name: dig(node, section, name)} for section, name in parts}


def _allocatable(nodes: list[Json]) -> list[Resources]:
    """Returns no sizes if an autoscaler makes nodes to fit their pods, since the next node may have any size."""
    if any(_AUTO_PROVISIONED & (dig(node, "metadata", "labels") or {}).keys() for node in nodes):
        return []
    return [Resources.of(dig(node, "status", "allocatable")) for node in nodes]


@dataclass(frozen=True)
class ClusterLimits:
    nodes: dict[str, list[Resources]] = field(default_factory=dict)
    quotas: list[Json] = field(default_factory=list)
    limit_rules: list[Json] = field(default_factory=list)

    @property
    def bounds(self) -> object:
        """This is all that `constraint_violation` depends on, so it leaves out what a quota has in use."""
        hard = [(quota["metadata"]["name"], dig(quota, "spec", "hard")) for quota in self.quotas]
        return self.nodes, hard, self.limit_rules

    def constraint_violation(self, size: Footprint) -> str | None:
        """Returns the reason why an application of this size could never run here, if there is one."""
        for role, (pod, _) in size.pods.items():
            nodes = self.nodes.get(role)
            if nodes and not any(pod.requests.within(node) for node in nodes):
                return (
                    f"no node can hold the {role}, which asks for {pod.requests} "
                    "(if an autoscaler makes larger nodes, set the chart's checkNodes to false)"
                )
            if pod.core_limit and pod.core_limit < pod.spark.cores:
                return (
                    f"the {role} requests {pod.spark.cores:g} cores, over its coreLimit of {pod.core_limit:g}: "
                    "raise coreLimit, or set coreRequest"
                )
            if breach := self._limit_range_breach(pod):
                return f"the {role} breaks a LimitRange: {breach}"
        return self._quota_breach([size], count_used=False)

    def shortage(self, size: Footprint, beside: list[Footprint]) -> str | None:
        """Returns why it could not run now. The runs in `beside` are launched, but a quota may not count them yet."""
        return self._quota_breach([size, *beside], count_used=True)

    def executors_on_nodes(self, size: Footprint) -> float:
        """Returns how many such executors today's nodes could hold beside the driver, if they were empty."""
        nodes = self.nodes.get("executor")
        if not nodes:
            return math.inf
        pod, driver = size.executor.requests, size.driver.requests

        def count(node: Resources) -> int:
            return max(0, int(min(node.cores / (pod.cores or 1e-3), node.memory_mib / pod.memory_mib) + 1e-9))

        shares_nodes = self.nodes["driver"] == nodes
        displaced = [count(node) - count(node + driver * -1) for node in nodes if driver.within(node)]
        return sum(map(count, nodes)) - (min(displaced, default=0) if shares_nodes else 0)

    def _limits(self, pod: PodSize) -> Resources:
        defaults = [Resources.of(rule.get("default")).cores for rule in self.limit_rules]
        return Resources(pod.core_limit or max(defaults, default=0), pod.memory_limit_mib)

    def _limit_range_breach(self, pod: PodSize) -> str | None:
        limits = self._limits(pod)
        if 0 < limits.cores < pod.spark.cores:
            return f"it asks for {pod.spark.cores:g} cores, and its CPU limit would be {limits.cores:g}"
        for rule in self.limit_rules:
            if rule.get("type") not in ("Container", "Pod"):
                continue
            extra = pod.sidecars if rule["type"] == "Pod" else Resources()
            asked, capped = pod.spark + extra, limits + extra
            if not all(size.within(Resources.of(rule.get("max"), math.inf)) for size in (asked, capped)):
                return f"{asked} is over the maximum {rule['max']}"
            if not Resources.of(rule.get("min")).within(asked):
                return f"{asked} is under the minimum {rule['min']}"
            ratios = rule.get("maxLimitRequestRatio") or {}
            pairs = {"cpu": (capped.cores, asked.cores), "memory": (capped.memory_mib, asked.memory_mib)}
            for name, (limit, request) in pairs.items():
                if name in ratios and limit > request * units.quantity(ratios[name]):
                    return f"its {name} limit is over {ratios[name]} times its request"
        return None

    def _quota_breach(self, sizes: list[Footprint], count_used: bool) -> str | None:
        if not self.quotas:
            return None
        pods = [entry for size in sizes for entry in size.pods.values()]
        requests = sum((pod.requests * count for pod, count in pods), Resources())
        limits = sum(((self._limits(pod) + pod.sidecars) * count for pod, count in pods), Resources())
        needed = {
            **dict.fromkeys(("cpu", "requests.cpu"), requests.cores),
            **dict.fromkeys(("memory", "requests.memory"), requests.memory_mib * units.MIB),
            **dict.fromkeys(("pods", "count/pods"), sum(count for _, count in pods)),
            "limits.cpu": limits.cores,
            "limits.memory": limits.memory_mib * units.MIB,
        }
        for quota in self.quotas:
            hard, used = dig(quota, "spec", "hard") or {}, dig(quota, "status", "used") or {}
            for name in sorted(needed.keys() & hard.keys()):
                if needed[name] + units.quantity(used.get(name, 0)) * count_used > units.quantity(hard[name]) + 1e-9:
                    return f"quota {quota['metadata']['name']} has too little {name} for {requests}"
        return None


def _placement(app: Application, role: str, name: str) -> list[Any]:
    return [place[name] for place in app.pods[role].placements if place.get(name)]


def matches(requirement: Json, labels: dict[str, str]) -> bool:
    value, listed = labels.get(requirement["key"]), requirement.get("values") or []
    outcomes = {"In": value in listed, "NotIn": value not in listed}
    outcomes |= {"Exists": value is not None, "DoesNotExist": value is None}
    return outcomes.get(requirement["operator"], True)


def _tolerates(toleration: Json, taint: Json) -> bool:
    return (
        toleration.get("effect", "") in ("", taint["effect"])
        and toleration.get("key", "") in ("", taint["key"])
        and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", ""))
    )


def _admits(node: Json, app: Application, role: str) -> bool:
    labels = dig(node, "metadata", "labels") or {}
    selectors = _placement(app, role, "nodeSelector")
    for prefix in ("spark.kubernetes.node.selector.", f"spark.kubernetes.{role}.node.selector."):
        selectors.append({k.removeprefix(prefix): v for k, v in app.conf.items() if k.startswith(prefix)})
    if not all(selector.items() <= labels.items() for selector in selectors):
        return False
    for affinity in _placement(app, role, "affinity"):
        terms = dig(affinity, "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
        if terms and not any(all(matches(r, labels) for r in term.get("matchExpressions", [])) for term in terms):
            return False
    tolerations: list[Json] = [t for listed in _placement(app, role, "tolerations") for t in listed]
    taints = [taint for taint in dig(node, "spec", "taints") or [] if taint["effect"] != "PreferNoSchedule"]
    return all(any(_tolerates(toleration, taint) for toleration in tolerations) for taint in taints)


def _covers(quota: Json, app: Application) -> bool:
    """Tells whether a quota counts Spark's executors, which have requests and no deadline."""
    classes = _placement(app, "executor", "priorityClassName")
    scopes = {"NotTerminating": "", "NotBestEffort": ""} | ({"PriorityClass": str(classes[0])} if classes else {})
    listed = [{"scopeName": name, "operator": "Exists"} for name in dig(quota, "spec", "scopes") or []]
    listed += dig(quota, "spec", "scopeSelector", "matchExpressions") or []
    return all(matches({"key": scope["scopeName"], **scope}, scopes) for scope in listed)
