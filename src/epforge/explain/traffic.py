"""What a run hands to the provider and takes back, and whether that outweighs the work."""

from dataclasses import dataclass

from epforge.base.text import plural
from epforge.explain import words
from epforge.explain.analysis import Analysis, Document, describe
from epforge.explain.flow import Tensor

#: A model with fewer partitions may be small, but it is not fragmented.
_FEWEST_FRAGMENTS = 4


@dataclass(frozen=True)
class _Prices:
    """In operations, of which a CPU does about 50 in a nanosecond."""

    partition: int
    byte: int


#: A launch and a wait take about 20 microseconds, and a bus carries about 10 GB a second.
_ON_A_DEVICE = _Prices(partition=1_000_000, byte=5)
#: A partition takes a few microseconds, and a tensor may be brought into another layout.
_ON_THE_HOST = _Prices(partition=100_000, byte=2)


def describe_traffic(analysis: Analysis, *, is_copied: bool) -> Document:
    """The keys `traffic` and `warnings`. A tensor between two partitions stays where it is."""
    flow, partitions = analysis.flow, analysis.offered.partitions
    entering = {t for each in partitions for t in flow.entering(each) if not _is_ours(t)}
    leaving = {
        t for each in partitions for t in flow.leaving(each) if t.is_output or _goes_to_cpu(t)
    }
    sizes = {tensor: describe(analysis, tensor)["bytes"] for tensor in entering | leaving}
    inner = [t for t in entering if t.maker] + [t for t in leaving if not t.is_output]
    traffic = {
        "copied": is_copied,
        "bytes_in": sum(sizes[tensor] or 0 for tensor in entering),
        "bytes_out": sum(sizes[tensor] or 0 for tensor in leaving),
        "bytes_with_cpu_nodes": sum(sizes[tensor] or 0 for tensor in inner),
        "unknown_tensors": sum(size is None for size in sizes.values()),
    }
    prices = _ON_A_DEVICE if is_copied else _ON_THE_HOST
    warning = _fragmentation(analysis, traffic["bytes_with_cpu_nodes"], prices)
    return {"traffic": traffic, "warnings": [warning] if warning else []}


def _is_ours(tensor: Tensor) -> bool:
    return bool(tensor.maker and tensor.maker.partition)


def _goes_to_cpu(tensor: Tensor) -> bool:
    return any(reader.partition is None for reader in tensor.readers)


def _fragmentation(analysis: Analysis, inner_bytes: int, prices: _Prices) -> str:
    """Even a provider that took no time could save only the work that it is given."""
    partitions = analysis.offered.partitions
    taken = [node for partition in partitions for node in partition]
    if len(partitions) < _FEWEST_FRAGMENTS or not analysis.uncounted.isdisjoint(taken):
        return ""
    work = analysis.work_of(taken)
    if len(partitions) * prices.partition + inner_bytes * prices.byte <= work:
        return ""
    return (
        f"At these sizes the model is so fragmented that it probably runs faster on the CPU alone. "
        f"Starting {plural(len(partitions), 'partition')} and exchanging "
        f"{words.amount(inner_bytes, 'B')} with the CPU costs more than the "
        f"{words.amount(work, 'op')} that they take over. `epforge bench` measures it, and the "
        "option min_partition_size leaves small partitions to the CPU."
    )
