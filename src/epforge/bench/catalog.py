"""The models that `bench` runs unless it is given files. Each is made once, and cached."""

import importlib.metadata
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from epforge.base.errors import CheckError, HostError
from epforge.base.files import fingerprint, sha256
from epforge.base.locations import PACKAGE, cache_dir
from epforge.base.progress import Progress
from epforge.fetch.downloads import cached, without_secrets

if TYPE_CHECKING:
    from epforge.base.arrays import Feeds

_FILE = "model.onnx"
_SIDE = 224
_TOKENS = 128
_CALIBRATION_SEEDS = range(100, 116)
_MINILM = "Xenova/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class Entry:
    title: str
    file: Callable[[Progress], Path]
    feeds: Callable[[int], "Feeds"]
    #: For a quantised model, the name of the one that it was made from.
    original: str = ""


def _images(seed: int) -> "Feeds":
    from epforge.models.layers import image_feeds

    return image_feeds(_SIDE, "float32", batch=1, seed=seed)


def _tokens(seed: int) -> "Feeds":
    import numpy as np

    # The vocabulary's first thousand entries are placeholders.
    words = np.random.default_rng(seed).integers(1000, 29000, (1, _TOKENS))
    return {
        "input_ids": words,
        "attention_mask": np.ones_like(words),
        "token_type_ids": np.zeros_like(words),
    }


def _made(name: str, write: Callable[[Path], None], progress: Progress, *inputs: object) -> Path:
    def fill(scratch: Path) -> Path:
        (scratch / name).mkdir()
        write(scratch / name / _FILE)
        return scratch / name

    generators = [sha256(PACKAGE / "models" / each) for each in ("full_size.py", "layers.py")]
    place = cache_dir() / "models" / f"{name}-{fingerprint(generators, inputs)[:12]}"
    return cached(place, f"Generating {name}", fill, progress) / _FILE


def _generated(name: str) -> Callable[[Progress], Path]:
    def write(path: Path) -> None:
        from epforge.models import full_size

        path.write_bytes(getattr(full_size, name)().model.SerializeToString())

    return lambda progress: _made(name, write, progress)


def _quantised(name: str, activations: str) -> Callable[[Progress], Path]:
    def file(progress: Progress) -> Path:
        original = MODELS[name].file(progress)
        return _made(
            f"{name}_{activations}",
            lambda path: quantise(original, path, activations, MODELS[name].feeds),
            progress,
            importlib.metadata.version("onnx"),
            list(_CALIBRATION_SEEDS),
        )

    return file


def quantise(original: Path, path: Path, activations: str, feeds: Callable[[int], "Feeds"]) -> None:
    """To QDQ form with ORT's own tool: int8 weights per channel, "int8" or "uint8" activations."""
    from onnxruntime import quantization  # noqa: TID251

    samples = (dict(feeds(seed)) for seed in _CALIBRATION_SEEDS)

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> "Feeds | None":
            return next(samples, None)

    kinds = {"int8": quantization.QuantType.QInt8, "uint8": quantization.QuantType.QUInt8}
    logging.disable(logging.WARNING)  # It advises other settings.
    try:
        quantization.quantize_static(
            original,
            path,
            Reader(),
            quant_format=quantization.QuantFormat.QDQ,
            per_channel=True,
            activation_type=kinds[activations],
            weight_type=kinds["int8"],
        )
    finally:
        logging.disable(logging.NOTSET)


def _published(file: str, digest: str) -> Callable[[Progress], Path]:
    def fill(scratch: Path) -> Path:
        try:
            from huggingface_hub import hf_hub_download
        except ModuleNotFoundError:
            raise HostError(
                f"Downloading {_MINILM} needs huggingface-hub.", "Install epforge[bench]."
            ) from None
        try:
            download = Path(hf_hub_download(_MINILM, f"onnx/{file}"))
        except Exception as error:  # The hub's client passes on those of its own libraries.
            reason = without_secrets(str(error)).strip().partition("\n")[0]
            raise HostError(
                f"Cannot download {_MINILM}: {reason}",
                f"Try again, or give --model a copy of its onnx/{file}.",
            ) from None
        if sha256(download) != digest:
            raise CheckError(
                f"{download} is not the pinned file, whose SHA-256 is {digest}.",
                "Give it to --model to measure it all the same.",
            )
        (scratch / "model").mkdir()
        (scratch / "model" / _FILE).write_bytes(download.read_bytes())
        return scratch / "model"

    place = f"minilm-{digest[:12]}"
    title = f"Downloading {_MINILM}"
    return lambda progress: cached(cache_dir() / "models" / place, title, fill, progress) / _FILE


MODELS = {
    "resnet18": Entry("ResNet-18, fp32", _generated("resnet18"), _images),
    "vgg16": Entry("VGG-16, fp32", _generated("vgg16"), _images),
    "resnet50": Entry("ResNet-50, fp32", _generated("resnet50"), _images),
    "mobilenet_v2": Entry("MobileNetV2, fp32", _generated("mobilenet_v2"), _images),
    "minilm": Entry(
        "MiniLM, 128 tokens, fp32",
        _published(
            "model.onnx", "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e"
        ),
        _tokens,
    ),
    "minilm_quantized": Entry(
        "MiniLM, 128 tokens, quantised",
        _published(
            "model_quantized.onnx",
            "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
        ),
        _tokens,
        original="minilm",
    ),
    "resnet50_int8": Entry(
        "ResNet-50 QDQ, int8 activations", _quantised("resnet50", "int8"), _images, "resnet50"
    ),
    "resnet50_uint8": Entry(
        "ResNet-50 QDQ, uint8 activations", _quantised("resnet50", "uint8"), _images, "resnet50"
    ),
}
