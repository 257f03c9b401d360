"""Packs a profile into a few kilobytes that can be stored with its run, and that hold no text from the job."""

import base64
import heapq
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import msgspec

from sparktune.analysis.metrics import summarise
from sparktune.api.metrics import MAX_PROFILE_LENGTH, RunMetrics
from sparktune.api.trial import TrialStatus
from sparktune.spark.catalogue import CATALOGUE, Settings
from sparktune.spark.memory_metrics import POLLING_INTERVAL, is_polled
from sparktune.spark.profile import RunInfo, RunProfile, StageTotals

_MOST_STAGES = 64
_MOST_UNPACKED_BYTES = 2**20
# A fault could hide in a longer time between the driver's last answer and the end of its run.
_MOST_UNSEEN_SECONDS, _MOST_UNSEEN_SHARE = 10, 0.1


def stored_metrics(profile: RunProfile) -> RunMetrics:
    return summarise(profile).model_copy(update={"profile": _packed(profile)})


def _packed(profile: RunProfile, most_stages: int = _MOST_STAGES) -> str | None:
    longest = heapq.nlargest(most_stages, profile.stages, key=lambda stage: stage.metrics.task_time)
    stages = tuple(replace(stage, name="") for stage in sorted(longest, key=lambda stage: stage.id))
    ids, queries = {stage.id for stage in stages}, {stage.query for stage in stages}
    polled = is_polled(profile.run.conf)
    kept = replace(
        profile,
        stages=stages,
        failed_stages=(),
        total=replace(profile.total, top_stage=None),
        scans=_unnamed(profile.scans),
        reduces=_unnamed(profile.reduces),
        executors=profile.executors[:: 1 + len(profile.executors) // most_stages] + profile.executors[-1:],
        memory=replace(profile.memory, stages=tuple(each for each in profile.memory.stages if each.stage in ids)),
        queries=tuple(replace(each, conf=_tunable(each.conf)) for each in profile.queries if each.id in queries),
        run=RunInfo(conf={POLLING_INTERVAL: "1"} if polled else {}, start=profile.run.start, end=profile.run.end),
        notes=(),
    )
    text = base64.b64encode(zlib.compress(msgspec.json.encode(kept, order="deterministic"))).decode()
    if len(text) <= MAX_PROFILE_LENGTH:
        return text
    return _packed(profile, most_stages // 2) if most_stages > 1 else None


def _unnamed(totals: StageTotals) -> StageTotals:
    return replace(totals, top_stage=totals.top_stage and replace(totals.top_stage, name=""))


def _tunable(conf: Mapping[str, str]) -> Settings:
    kept = {}
    for key in conf.keys() & CATALOGUE.keys():
        with suppress(ValueError):
            CATALOGUE[key].read(conf[key])
            kept[key] = conf[key]
    return kept


def profile_of(status: TrialStatus) -> RunProfile | None:
    """Returns a successful run's profile, on the clock by which runs are compared."""
    metrics = status.complete_metrics
    if not (status.measured and metrics and metrics.profile and (profile := _unpacked(metrics.profile))):
        return None
    seen_until = profile.run.end if profile.source == "Rest" else None
    most_unseen = max(_MOST_UNSEEN_SECONDS, _MOST_UNSEEN_SHARE * status.run_seconds)
    if seen_until and status.run_seconds - metrics.asked_at > most_unseen:
        return None
    start = profile.run.start or min(stage.start or 0 for stage in profile.stages)
    end = start + 1000 * (status.seconds or status.run_seconds)
    return replace(profile, run=replace(profile.run, start=start, end=end, ending="Succeeded", seen_until=seen_until))


@lru_cache(maxsize=256)
def _unpacked(text: str) -> RunProfile | None:
    """The run's other metrics do not depend on it, so one that cannot be read is only missing."""
    with suppress(ValueError, zlib.error, msgspec.DecodeError):
        unpacked = zlib.decompressobj().decompress(base64.b64decode(text), _MOST_UNPACKED_BYTES)
        profile = msgspec.json.decode(unpacked, type=RunProfile, strict=False)
        return profile if profile.stages else None
    return None
