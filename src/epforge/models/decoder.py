"""Small language models with a cache, in the forms that real exporters write.

    network = genai_decoder("float16", Sizes(layers=4))
    network = genai_decoder(bits=4, packed_qkv=False)
    network = optimum_decoder()

All take `input_ids`, `attention_mask` and `past_key_values.N.key` and `.value`, and give `logits`
and `present.N.key` and `.value`. optimum's form takes `position_ids` too. With the same `Sizes`,
all have the same weights, and so give the same logits but for rounding.

`network.feeds(batch=, length=, seed=)` makes one new token behind `length` cached ones. To generate
text, see `epforge.models.generation`.
"""

from epforge.models.builder import Network
from epforge.models.decoders.genai import GenaiGraph
from epforge.models.decoders.optimum import OptimumGraph
from epforge.models.decoders.shared import Sizes

__all__ = ["Sizes", "decoder", "genai_decoder", "optimum_decoder"]

_SMALL = Sizes()


def genai_decoder(
    dtype: str = "float32",
    sizes: Sizes = _SMALL,
    *,
    bits: int | None = None,
    accuracy_level: int = 4,
    packed_qkv: bool = True,
    static_head_size: bool = False,
) -> Network:
    """The form of onnxruntime-genai's builder, with GroupQueryAttention.

    With `bits` of 4 or 8, products are MatMulNBits at `accuracy_level`, and the embedding is
    GatherBlockQuantized. The builder leaves the cache's last dimension symbolic, and so does this
    unless `static_head_size` is set.
    """
    return GenaiGraph(dtype, sizes, bits, accuracy_level, packed_qkv, static_head_size).network()


def optimum_decoder(dtype: str = "float32", sizes: Sizes = _SMALL) -> Network:
    """The form of optimum's export of Llama, in ONNX's own operators. Its cache grows by Concat."""
    return OptimumGraph(dtype, sizes).network()


def decoder(dtype: str) -> Network:
    """The smoke model. Its head size is static, so that inputs can be made from its shapes."""
    return genai_decoder(dtype, static_head_size=True)
