"""A scenario is a run that took place, with the settings and the input that a prediction asks about."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from sparktune.analysis.memory import RESERVED_HEAP_MIB, task_role
from sparktune.spark import catalogue as keys
from sparktune.spark.application import Application
from sparktune.spark.catalogue import CATALOGUE
from sparktune.spark.footprint import heap_mib, off_heap_mib
from sparktune.spark.profile import RunProfile, Stage
from sparktune.spark.query import Query


@dataclass(frozen=True)
class Conf:
    """Reads the settings that held for one query, where the job's code beats its launcher."""

    app: Application
    query: Query | None = None
    _numbers: dict[str, float] = field(default_factory=dict, compare=False)

    def text(self, key: str) -> str:
        return (self.query.conf.get(key) if self.query else None) or self.app.value(key) or ""

    def __getitem__(self, key: str) -> float:
        """Returns the number in the catalogue's unit."""
        if key not in self._numbers:
            self._numbers[key] = _number(key, self.text(key))
        return self._numbers[key]

    @cached_property
    def task_heap_mib(self) -> float:
        app = self.app
        return heap_mib(app, task_role(app)) * max(1, app.executors) / app.slots

    @cached_property
    def task_memory_mib(self) -> float:
        """Returns the execution memory that a task can count on while all of its executor's slots are busy."""
        app = self.app
        heap = heap_mib(app, task_role(app))
        pool = off_heap_mib(app) or (heap - RESERVED_HEAP_MIB) * self[keys.MEMORY_FRACTION]
        return max(1, pool) * self.task_heap_mib / heap

    @cached_property
    def coalesces(self) -> bool:
        return bool(self[keys.ADAPTIVE] and self[keys.COALESCE])

    @cached_property
    def partitions_key(self) -> str:
        initial = self.coalesces and self.text(keys.INITIAL_PARTITIONS)
        return keys.INITIAL_PARTITIONS if initial else keys.SHUFFLE_PARTITIONS

    def is_set_in_code(self, key: str) -> bool:
        return bool(self.query and key in self.query.conf)


@lru_cache(maxsize=4096)
def _number(key: str, text: str) -> float:
    """Vendors have values of their own, such as `auto` for the partitions, which count as Spark's default."""
    try:
        return CATALOGUE[key].read(text)
    except ValueError:
        return CATALOGUE[key].read(CATALOGUE[key].default or 1)


@dataclass(frozen=True)
class Scenario:
    profile: RunProfile
    before: Application
    after: Application
    input_scale: float = 1
    task_counts: dict[int, int] = field(default_factory=dict, compare=False)
    """These are kept by the stage's id, because each hypothesis about the warm-up asks for them again."""

    @cached_property
    def changed_keys(self) -> set[str]:
        return changed_keys(self.before, self.after)

    @cached_property
    def _confs(self) -> dict[int | None, tuple[Conf, Conf]]:
        queries = {None: None} | {query.id: query for query in self.profile.queries}
        return {number: (Conf(self.before, query), Conf(self.after, query)) for number, query in queries.items()}

    def confs(self, stage: Stage) -> tuple[Conf, Conf]:
        return self._confs.get(stage.query) or self._confs[None]


def changed_keys(before: Application, after: Application) -> set[str]:
    return {key for key, _ in before.conf.items() ^ after.conf.items()}
