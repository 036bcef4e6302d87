"""ONNX's own node cases, with the outputs that ONNX publishes for them."""

import functools
import os
import pickle
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from epforge.base.arrays import Array
from epforge.base.locations import cache_dir
from epforge.base.replacement import replacing
from epforge.conformance.arithmetic import has_rule
from epforge.conformance.case import Case, Run
from epforge.conformance.operators import GENERATORS
from epforge.conformance.reference import newest_opset
from epforge.models.builder import make_model

#: What cases of several nodes are counted under. They are the bodies of ONNX's functions.
FUNCTIONS = "functions"

#: Some published outputs were typed in with four decimal places.
_FOUR_DIGITS = 5e-5
#: Its published output divides by elements beyond both the input and its padding, unlike the
#: specification, ORT and PyTorch. The random cases cover the same attributes.
_MISTAKEN = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}
#: The operators' rules know none of these forms, so only the published outputs judge them.
_WITHOUT_RULE = re.compile(
    "batchwise|blocked|gemm_high_rank|padded_kv|scatter.*_mean|training_mode"
)


@functools.cache
def onnx_cases() -> list[Case]:
    """Each case as published, and again with all inputs but the first as constants."""
    return [variant for case in _published() for variant in _variants(case)]


def _published() -> Iterator[Case]:
    for name, model, inputs, outputs in _collect():
        arrays = [_plain_array(value) for value in (*inputs, *outputs)]
        tensors = [array for array in arrays if array is not None]
        opsets = {entry.domain: entry.version for entry in model.opset_import}
        if len(tensors) < len(arrays) or set(opsets) != {""} or name in _MISTAKEN:
            continue
        graph = model.graph
        names = [value.name for value in graph.input]
        operator = graph.node[0].op_type if len(graph.node) == 1 else FUNCTIONS
        yield Case(
            name,
            operator,
            make_model(graph, min(opsets[""], newest_opset())),
            [Run(dict(zip(names, tensors, strict=False)), tensors[len(inputs) :])],
            uncertainty=_FOUR_DIGITS,
            steps=GENERATORS[operator].steps if operator in GENERATORS else 0,
            bounded=has_rule(operator, tensors[0].dtype) and not _WITHOUT_RULE.search(name),
        )


def _variants(case: Case) -> Iterator[Case]:
    yield case
    [run] = case.runs
    if len(run.feeds) < 2:
        return
    first, *weights = run.feeds
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    del model.graph.input[1:]
    model.graph.initializer.extend(numpy_helper.from_array(run.feeds[n], n) for n in weights)
    runs = [Run({first: run.feeds[first]}, run.expected)]
    yield replace(case, name=f"{case.name}-constants", model=model, runs=runs)


def _plain_array(value: Any) -> Array | None:
    """None for what ORT cannot exchange with NumPy, such as bfloat16, and for non-tensors."""
    if isinstance(value, onnx.TensorProto):
        value = numpy_helper.to_array(value)
    if not isinstance(value, np.ndarray | np.generic):
        return None
    is_plain = np.issubdtype(value.dtype, np.number) or value.dtype == np.bool_
    return np.asarray(value) if is_plain and value.dtype.kind != "c" else None


def _collect() -> list[tuple[str, onnx.ModelProto, Any, Any]]:
    """onnx computes its cases on import, which takes longer than running them: keep a copy."""
    path = cache_dir() / f"node-cases-1-onnx-{onnx.__version__}-numpy-{np.__version__}.pickle"
    if not path.exists():
        from onnx.backend.test.case.node import collect_testcases

        with warnings.catch_warnings(action="ignore"):
            cases = collect_testcases(None)
        rows: list[Any] = [(c.name, c.model, *c.data_sets[0]) for c in cases if c.data_sets]
        if os.name == "nt":  # Under Wine there is no lock to replace a file with.
            return rows
        with replacing(path) as draft:
            draft.write_bytes(pickle.dumps(rows))
    return list(pickle.loads(path.read_bytes()))
