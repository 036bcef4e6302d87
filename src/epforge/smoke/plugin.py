"""Load a provider library into ONNX Runtime, and open sessions that prove where their nodes run.

No other module opens a session on a plugin. ORT has several ways to fall back to the CPU without
raising, and this module closes them all.
"""

import importlib
import locale
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import methodcaller
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime  # noqa: TID251

from epforge.base.arrays import Array, Feeds
from epforge.base.child import announce
from epforge.base.errors import CheckError, HostError
from epforge.runtime.libraries import LOADING, build_info

Model = onnx.ModelProto | Path
ORT_VERSION: str = onnxruntime.__version__

_FATAL_ONLY = 4
#: How ORT says that no provider took a node. It says the last once a device is in the session.
_NO_KERNEL = re.compile(
    r"(?:Could not find an implementation for|Failed to find kernel for|Provider type for) ([\w.]+)"
)
_OPTION = re.compile(r"(\w+)=(\w+)")
_REPORT_HINT = "The provider option report_file gives each refusal's reason."

#: ORT has kernels for these. A node of any other domain runs only as a custom operator.
_OWN_DOMAINS = {"", "ai.onnx", "ai.onnx.ml", "com.microsoft", "com.microsoft.nchwc"}

_registered: set[tuple[str, Path]] = set()
#: For each library of custom operators, what adds them to a session's settings.
_custom_ops: dict[Path, Callable[[Any], object]] = {}


@dataclass(frozen=True)
class Placement:
    """The operator types of a session's nodes, by where ORT put them."""

    partitions: tuple[tuple[str, ...], ...]
    cpu_nodes: tuple[str, ...]
    #: Custom operators are written for the CPU, so they have not fallen back to it.
    custom_nodes: tuple[str, ...] = ()

    @property
    def provider_nodes(self) -> tuple[str, ...]:
        return tuple(node for partition in self.partitions for node in partition)


class NoDeviceError(HostError):
    """The library loaded, but offers nothing to run on."""


class PlacementError(CheckError):
    """A model that had to run wholly on the provider would not."""

    def __init__(self, placement: Placement) -> None:
        if placement.cpu_nodes:
            total = len(placement.cpu_nodes + placement.custom_nodes + placement.provider_nodes)
            kinds = ", ".join(kind for kind, _ in Counter(placement.cpu_nodes).most_common())
            message = f"{len(placement.cpu_nodes)} of {total} nodes fell back to the CPU ({kinds})"
        else:
            message = "no node ran on the provider"
        super().__init__(message, _REPORT_HINT)
        self.placement = placement


@dataclass(frozen=True)
class Session:
    #: The `onnxruntime.InferenceSession`, for IOBinding and the like.
    ort: Any
    #: None on ORT's CPU provider.
    provider_name: str | None

    @cached_property
    def placement(self) -> Placement:
        partitions = []
        cpu_nodes: list[str] = []
        custom_nodes: list[str] = []
        for subgraph in self.ort.get_provider_graph_assignment_info():
            if subgraph.ep_name == self.provider_name:
                partitions.append(tuple(node.op_type for node in subgraph.get_nodes()))
                continue
            for node in subgraph.get_nodes():
                (custom_nodes if is_custom(node.domain) else cpu_nodes).append(node.op_type)
        return Placement(tuple(partitions), tuple(cpu_nodes), tuple(custom_nodes))

    def run(self, feeds: Feeds) -> list[Array]:
        outputs: list[Array] = self.ort.run(None, dict(feeds))
        return outputs


@dataclass(frozen=True)
class Plugin:
    library: Path
    provider_name: str
    #: Its `onnxruntime.OrtEpDevice`s. There is at least one.
    devices: tuple[Any, ...]

    @property
    def chip(self) -> str:
        return str(self.devices[0].ep_metadata.get("chip", self.provider_name))

    @property
    def precision(self) -> str:
        """The precision in which the device computes fp32 matrix products: "fp32" or "fp16"."""
        return str(self.devices[0].ep_metadata.get("precision", "fp32"))

    def precision_with(self, options: Mapping[str, str]) -> str:
        """As `precision`, but "fp16" once `options` has what the device's speed hint names."""
        follows_hint = any(options.get(key) == value for key, value in _OPTION.findall(self._hint))
        return "fp16" if follows_hint else self.precision

    def speed_hint(self, options: Mapping[str, str]) -> str:
        """A sentence on a faster and less exact option, unless `options` has decided on that."""
        is_decided = any(key in options for key, _ in _OPTION.findall(self._hint))
        return "" if is_decided else self._hint

    @property
    def _hint(self) -> str:
        return str(self.devices[0].ep_metadata.get("speed_hint", ""))

    @property
    def has_own_memory(self) -> bool:
        """Otherwise the provider computes in the host's."""
        return self._memory is not None

    @property
    def _memory(self) -> Any:
        return self.devices[0].memory_info(onnxruntime.OrtDeviceMemoryType.DEFAULT)

    def build_info(self) -> dict[str, Any]:
        return build_info(self.library)

    def open(
        self,
        model: Model,
        *,
        options: Mapping[str, str] | None = None,
        optimize: bool = True,
        allow_cpu: bool = False,
        device: int = 0,
        timed_threads: int = 0,
    ) -> Session:
        """Open `model` with the provider's `options`.

        Unless `allow_cpu` is set, raises `PlacementError` if the provider lacks any of the nodes.
        `timed_threads` is for benchmarks: ORT's pool has so many, and spins as it does for users.
        """
        settings = _settings(optimize, timed_threads)
        settings.add_provider_for_devices([self.devices[device]], dict(options or {}))
        if allow_cpu:
            # ORT would warn of each node on the CPU. Its errors are raised as well.
            settings.log_severity_level = _FATAL_ONLY
            return _open(model, settings, self.provider_name)

        settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        try:
            session = _open(model, settings, self.provider_name)
        except Exception as error:  # ORT's exceptions have no base class of their own.
            if missing := _NO_KERNEL.search(str(error)):
                message = f"the provider refused the operator {missing[1]}, and ORT lacks it too"
                raise CheckError(message, _REPORT_HINT) from None
            if "fallback to CPU EP has been explicitly disabled" not in str(error):
                raise
            # ORT's message does not name the nodes.
            mixed = self.open(
                model, options=options, optimize=optimize, allow_cpu=True, device=device
            )
            raise PlacementError(mixed.placement) from None
        if session.placement.cpu_nodes or not session.placement.partitions:
            raise PlacementError(session.placement)
        return session


def zeros(shape: Sequence[int], dtype: np.dtype[Any], plugin: Plugin | None = None) -> Any:
    """An `OrtValue` in the memory of `plugin`'s first device, or else in the host's."""
    on_host = onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros(shape, dtype))
    if plugin is None or not plugin.has_own_memory:
        return on_host
    create = onnxruntime.OrtValue.ortvalue_from_shape_and_type
    on_device = create(list(shape), dtype.type, memory_info=plugin._memory)
    onnxruntime.copy_tensors([on_host], [on_device])
    return on_device


def create_environment() -> None:
    """ORT otherwise does this on first use, with warnings about the host."""
    onnxruntime.get_ep_devices()


def _begin_loading() -> None:
    create_environment()  # Those warnings are not the library's reasons.
    announce(LOADING)


def load_plugin(library: Path, provider_name: str) -> Plugin:
    """Register `library`, once per process. Without a device, it logs why and this raises."""
    library = library.resolve()
    if (provider_name, library) not in _registered:
        _begin_loading()
        if os.name == "nt":  # ORT fails on a path that the locale's code page lacks.
            locale.setlocale(locale.LC_CTYPE, ".UTF8")
        onnxruntime.register_execution_provider_library(provider_name, str(library))
        _registered.add((provider_name, library))
    return _registered_plugin(library, provider_name)


def load_wheel(module_name: str, library: Path, provider_name: str) -> Plugin:
    """Register `library` as a user of its wheel does, and check what the module says of it."""
    _begin_loading()
    module = importlib.import_module(module_name)
    stated = (module.get_library_path(), module.get_ep_name(), module.get_ep_names())
    if stated != (str(library.resolve()), provider_name, [provider_name]):
        raise CheckError(f"{module_name} describes another library: {stated}")
    try:
        module.register()
    except RuntimeError as error:
        raise NoDeviceError(str(error)) from error
    module.register()
    return _registered_plugin(library.resolve(), provider_name)


def _registered_plugin(library: Path, provider_name: str) -> Plugin:
    devices = tuple(d for d in onnxruntime.get_ep_devices() if d.ep_name == provider_name)
    if not devices:
        raise NoDeviceError(f"{provider_name} offers no device", "Run `epforge doctor`.")
    return Plugin(library, provider_name, devices)


def unload_plugin(library: Path, provider_name: str) -> None:
    """Undo `load_plugin`. Its sessions and its tensors must have ended."""
    _registered.remove((provider_name, library.resolve()))
    onnxruntime.unregister_execution_provider_library(provider_name)


def register_custom_ops(library: Path, module_name: str = "") -> None:
    """Give its operators to all sessions that this process opens from now on. ORT may raise.

    With `module_name`, that is done as a user of the library's wheel does it.
    """
    library = library.resolve()
    register = methodcaller("register_custom_ops_library", str(library))
    if module_name:
        module = importlib.import_module(module_name)
        if module.get_library_path() != str(library):
            raise CheckError(f"{module_name} describes another library")
        register = module.register
    if library not in _custom_ops:
        register(_settings(optimize=False))
        _custom_ops[library] = register


def open_on_cpu(
    model: Model, *, optimize: bool = False, shapes_first: bool = False, timed_threads: int = 0
) -> Session:
    """Open `model` on ORT's own CPU provider, as a reference.

    With `shapes_first`, a Shape node runs as soon as it can, and so keeps no tensor waiting.
    """
    settings = _settings(optimize, timed_threads)
    if shapes_first:
        settings.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    settings.log_severity_level = _FATAL_ONLY  # Its errors are raised as well.
    return _open(model, settings, None)


def open_profiled(
    model: Path, plugin: Plugin | None, options: Mapping[str, str], threads: int, final: Path | None
) -> Session:
    """On `plugin`, or else on ORT's CPU provider, which can write the graph it runs to `final`.

    The profile goes into the model's folder.
    """
    settings = _settings(optimize=True, timed_threads=threads)
    settings.log_severity_level = _FATAL_ONLY
    settings.enable_profiling = True
    settings.profile_file_prefix = str(model.with_name("provider" if plugin else "cpu"))
    if plugin:
        settings.add_provider_for_devices([plugin.devices[0]], dict(options))
    if final:
        settings.optimized_model_filepath = str(final)
        entry = "session.optimized_model_external_initializers_file_name"
        settings.add_session_config_entry(entry, f"{final.name}.data")
    return _open(model, settings, plugin.provider_name if plugin else None)


def write_optimized(
    model: Path, target: Path, plugin: Plugin | None, options: Mapping[str, str], *, optimize: bool
) -> None:
    """Write the graph that ORT offers to `plugin`, or else to its CPU provider.

    A session could save only a later form, with fused partitions and the CPU's own rewrites.
    """
    settings = _settings(optimize)
    settings.log_severity_level = _FATAL_ONLY
    if plugin:
        settings.add_provider_for_devices([plugin.devices[0]], {**options, "assign_only": "1"})
    levels = onnxruntime.GraphOptimizationLevel
    compiler = onnxruntime.ModelCompiler(
        settings,
        model,
        external_initializers_file_path=f"{target.name}.data",
        graph_optimization_level=levels.ORT_ENABLE_BASIC if optimize else levels.ORT_DISABLE_ALL,
    )
    try:
        compiler.compile_to_file(str(target))
    except Exception:  # ORT writes the graph first, and then finds that it has no kernels for it.
        if not target.exists():
            raise


def is_custom(domain: str) -> bool:
    return bool(_custom_ops) and domain not in _OWN_DOMAINS


def lacks_kernel(error: Exception) -> bool:
    """Whether ORT failed to open a model because no provider took one of its nodes."""
    return _NO_KERNEL.search(str(error)) is not None


def _settings(optimize: bool, timed_threads: int = 0) -> Any:
    settings = onnxruntime.SessionOptions()
    settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    # An idle pool that spins takes cores from the session that it is compared with.
    if timed_threads:
        settings.intra_op_num_threads = timed_threads
        settings.add_session_config_entry("session.force_spinning_stop", "1")
    else:
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if "libtsan" in os.environ.get("LD_PRELOAD", ""):
        # An older ORT does not read ORT_INTRA_OP_NUM_THREADS, which this sanitizer needs.
        settings.intra_op_num_threads = 1
    for register in _custom_ops.values():
        register(settings)
    if not optimize:
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return settings


def _open(model: Model, settings: Any, provider_name: str | None) -> Session:
    session = onnxruntime.InferenceSession(
        model if isinstance(model, Path) else model.SerializeToString(),
        settings,
        providers=None if provider_name else ["CPUExecutionProvider"],
        enable_fallback=0,
    )
    return Session(session, provider_name)
