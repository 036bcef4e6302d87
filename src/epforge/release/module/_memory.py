"""Lets the built-in provider's name for its devices, such as "cuda", mean this provider's memory.

ORT has the allocator and the copies for that name only in a build with the built-in provider.
"""

from functools import wraps
from typing import Any

from ._facts import FACTS
from ._library import find_device, is_older

_MEMORY = FACTS.built_in.memory
_ANY_VENDOR = -1
_FIRST_ORT_THAT_BINDS_VENDORS = "1.30"


def patch_memory(ort: Any) -> None:
    _patch_names(ort)
    if is_older(ort, _FIRST_ORT_THAT_BINDS_VENDORS):
        _patch_bindings(ort)
    _patch_uploads(ort)


def _patch_names(ort: Any) -> None:
    make, name_of = ort.OrtDevice.make, ort.OrtValue.device_name

    @wraps(make)
    def make_device(ort_device_name: str, device_id: int, vendor_id: int = _ANY_VENDOR) -> Any:
        if ort_device_name == _MEMORY and vendor_id == _ANY_VENDOR:
            vendor_id = find_device(str(device_id)).device.vendor_id
        return make(ort_device_name, device_id, vendor_id)

    # ORT names a plugin's device by its kind, such as "npu".
    @wraps(name_of)
    def device_name(value: Any) -> str:
        name: str = name_of(value)
        ours = (each.device for each in ort.get_ep_devices() if each.ep_name == FACTS.ep_name)
        is_ours = name != "cpu" and any(each.type.name.lower() == name for each in ours)
        return _MEMORY if is_ours else name

    ort.OrtDevice.make = staticmethod(make_device)
    ort.OrtValue.device_name = device_name


def _patch_bindings(ort: Any) -> None:
    """An older IOBinding does not use `OrtDevice.make`, and passes on no vendor."""
    from onnxruntime.capi import _pybind_state as native  # noqa: TID251

    kind = getattr(native.OrtDevice, _MEMORY)()

    def with_vendor(word: Any) -> Any:
        if (
            isinstance(word, native.OrtDevice)
            and word.device_type() == kind
            and not word.vendor_id()
        ):
            return ort.OrtDevice.make(_MEMORY, word.device_id())._get_c_device()
        return word

    def patched(bind: Any) -> Any:
        return lambda *words: bind(*map(with_vendor, words))

    ort.SessionIOBinding.bind_input = patched(ort.SessionIOBinding.bind_input)
    ort.SessionIOBinding.bind_output = patched(ort.SessionIOBinding.bind_output)


def _patch_uploads(ort: Any) -> None:
    from_numpy, update = ort.OrtValue.ortvalue_from_numpy.__func__, ort.OrtValue.update_inplace

    def on_host(array: Any) -> Any:
        return from_numpy(ort.OrtValue, array if array.flags.c_contiguous else array.copy())

    @wraps(from_numpy)
    def upload(
        cls: Any,
        array: Any,
        /,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = _ANY_VENDOR,
    ) -> Any:
        if device_type != _MEMORY:
            return from_numpy(cls, array, device_type, device_id, vendor_id)
        source = on_host(array)
        target = cls.ortvalue_from_shape_and_type(
            source.shape(), source.element_type(), device_type, device_id, vendor_id
        )
        ort.copy_tensors([source], [target])
        return target

    @wraps(update)
    def update_inplace(value: Any, *data: Any, **keyword: Any) -> None:
        [array] = (*data, *keyword.values())  # The parameter's name depends on ORT's version.
        if value.device_name() != _MEMORY or isinstance(array, ort.OrtValue):
            update(value, array)
            return
        source = on_host(array)
        if source.data_type() != value.data_type():
            raise RuntimeError(f"A {value.data_type()} cannot take a {source.data_type()}.")
        ort.copy_tensors([source], [value])

    ort.OrtValue.ortvalue_from_numpy = classmethod(upload)
    ort.OrtValue.update_inplace = update_inplace
