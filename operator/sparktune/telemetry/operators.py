"""Names the operators in a stage. A job can call an RDD anything, so only names that Spark itself uses are kept."""

import functools
import re

import msgspec

from sparktune.telemetry.event_schema import Rdd

_SQL = """
    AQEShuffleRead BatchScan BroadcastExchange BroadcastHashJoin BroadcastNestedLoopJoin CartesianProduct Coalesce
    CoGroup CollectLimit ColumnarToRow CustomShuffleReader DeserializeToObject Exchange Expand Filter
    FlatMapGroupsWithState Generate GlobalLimit HashAggregate InMemoryTableScan LocalLimit LocalTableScan MapElements
    MapGroups MapPartitions MicroBatchScan ObjectHashAggregate Project Range RowToColumnar Sample Scan
    ScriptTransformation SerializeFromObject ShuffledHashJoin ShuffleQueryStage Sort SortAggregate SortMergeJoin
    StateStoreRestore StateStoreSave TakeOrderedAndProject Union WholeStageCodegen Window WindowGroupLimit WriteFiles
"""
_PYTHON = """
    AggregateInPandas ArrowAggregatePython ArrowEvalPython ArrowEvalPythonUDTF ArrowWindowPython BatchEvalPython
    BatchEvalPythonUDTF FlatMapCoGroupsInArrow FlatMapCoGroupsInPandas FlatMapGroupsInArrow FlatMapGroupsInPandas
    FlatMapGroupsInPandasWithState MapInArrow MapInPandas PairwiseRDD PythonMapInArrow PythonRDD
    TransformWithStateInPandas TransformWithStateInPySpark WindowInPandas
"""
_RDD_CLASSES = """
    BinaryFileRDD CartesianRDD CoalescedRDD CoGroupedRDD DataSourceRDD FileScanRDD HadoopRDD JDBCRDD KafkaRDD
    KafkaSourceRDD NewHadoopRDD ParallelCollectionRDD ReliableCheckpointRDD ShuffledRDD ShuffledRowRDD StateStoreRDD
    UnionRDD WholeTextFileRDD
"""
_RDD_METHODS = """
    aggregateByKey binaryFiles cartesian checkpoint coalesce cogroup combineByKey distinct foldByKey groupBy groupByKey
    hadoopFile hadoopRDD join makeRDD newAPIHadoopFile newAPIHadoopRDD objectFile parallelize partitionBy range
    reduceByKey repartition repartitionAndSortWithinPartitions saveAsHadoopDataset saveAsHadoopFile
    saveAsNewAPIHadoopDataset saveAsNewAPIHadoopFile saveAsObjectFile saveAsSequenceFile saveAsTextFile sequenceFile
    sortBy sortByKey textFile treeAggregate treeReduce union wholeTextFiles
"""
PYTHON_OPERATORS = frozenset(_PYTHON.split())
OPERATORS = PYTHON_OPERATORS.union(_SQL.split(), _RDD_CLASSES.split(), _RDD_METHODS.split())

_FIRST_WORD = re.compile(r"(?:Photon|Gpu|Comet)?([A-Za-z]{0,60})")
_VENDORS_NAMES = {
    "Agg": "HashAggregate",
    "GroupingAgg": "HashAggregate",
    "RunningWindowFunction": "Window",
    "ShuffleExchangeSink": "Exchange",
    "ColumnarExchange": "Exchange",
}


class _Scope(msgspec.Struct, gc=False):
    name: str = ""


_decode_scope = msgspec.json.Decoder(_Scope).decode


def operator_name(text: str) -> str:
    """Drops a vendor's prefix and all after the first word: `PhotonScan parquet sales` becomes `Scan`."""
    return _operator_name(text[:70])


@functools.lru_cache(maxsize=1024)
def _operator_name(text: str) -> str:
    word = match[1] if (match := _FIRST_WORD.match(text)) else ""
    return _VENDORS_NAMES.get(word, word)


def of_rdds(rdds: list[Rdd]) -> frozenset[str]:
    scopes = {scope: _scope_name(scope) for scope in {rdd.scope for rdd in rdds} if scope}
    for rdd in rdds:
        # PySpark repartitions by calling coalesce with a shuffle, which makes other RDDs than a plain coalesce does.
        if rdd.scope and scopes[rdd.scope] == "coalesce" and rdd.name in ("ShuffledRDD", "MapPartitionsRDD"):
            scopes[rdd.scope] = "repartition"
    return OPERATORS.intersection([*scopes.values(), *(rdd.name for rdd in rdds)])


def _scope_name(scope: str) -> str:
    try:
        return operator_name(_decode_scope(scope).name)
    except msgspec.DecodeError:
        return ""
