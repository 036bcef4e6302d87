// The kinds of operation. `ops/` defines what each does.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>

namespace epforge {

// Each comment names the attributes that a kernel finds, from graph/attributes.h.
// clang-format off
#define EPFORGE_OP_KINDS(X)                                                                    \
  /* Elementwise, one operand. LeakyRelu and Elu: Coefficients. Clip: Bounds. */               \
  X(Abs) X(Neg) X(Exp) X(Log) X(Sin) X(Cos) X(Floor) X(Ceil) X(Round) X(Reciprocal) X(Sqrt)    \
  X(Erf) X(Sign) X(Relu) X(Sigmoid) X(Tanh) X(Gelu) X(GeluTanh) X(HardSwish) X(Softplus)       \
  X(Mish) X(Silu) X(Not) X(LeakyRelu) X(Elu) X(Clip) X(Cast)                                   \
  X(Tan) X(Asin) X(Acos) X(Atan) X(Sinh) X(Cosh) X(Asinh) X(Acosh) X(Atanh)                    \
  /* Elementwise, broadcasting. */                                                             \
  X(Add) X(Sub) X(Mul) X(Div) X(Pow) X(Max) X(Min) X(Equal) X(Greater) X(GreaterOrEqual)       \
  X(And) X(Or) X(Where) X(Fmod)                                                                \
  /* Window. */                                                                                \
  X(Conv) X(ConvTranspose) X(MaxPool) X(AveragePool)                                           \
  /* Gemm: GemmForm. MatMul has a bias only where a backend asked for that. */                 \
  X(MatMul) X(Gemm)                                                                            \
  /* Attending and Causality, which name the inputs. */                                        \
  X(Attention) X(CausalAttention)                                                              \
  /* Gives a cache with new rows. ops/cache.h describes the inputs. */                         \
  X(Append)                                                                                    \
  /* Rotating, which names the inputs. */                                                      \
  X(Rotary)                                                                                    \
  /* Blocks. Rows, then constants: the bytes, the scales and any zero points, as floats. */    \
  X(BlockMatMul)                                                                               \
  /* Blocks. Gives a list of floats, with one for each number in its input's bytes. */         \
  X(Unpack)                                                                                    \
  /* Axis. The inputs are a tensor, its scales and its zero points. */                         \
  X(Quantize) X(Dequantize)                                                                    \
  /* What quantises a tensor to uint8, from its range. */                                      \
  X(DynamicScale) X(DynamicZeroPoint)                                                          \
  /* The inputs are two matrices, then their zero points. */                                   \
  X(MatMulInteger)                                                                             \
  /* int8 rows times int8 rows, as int32. The second has one matrix or the whole batch. */     \
  X(ByteMatMul)                                                                                \
  /* Merging. Rows, a list of int64 indices that are in range, and a row for each index. */    \
  X(Scatter)                                                                                   \
  /* Ranking. Gives the indices of each row's first elements in a stable order. */             \
  X(ArgSort)                                                                                   \
  /* Scanning. */                                                                              \
  X(CumSum)                                                                                    \
  /* Recurrent, which names the inputs and outputs. */                                         \
  X(Recurrence)                                                                                \
  /* Normalization. LayerNorm's scale and bias are optional. */                                \
  X(BatchNorm) X(LayerNorm)                                                                    \
  /* Normalization. Rows, their scale and any addend. With that, the sum is a second output. */\
  X(RmsNorm)                                                                                   \
  /* Summing and Chaining. Only the passes of passes/elementwise.h make these. */              \
  X(SumNorm) X(Chain)                                                                          \
  /* Axis. Split has an output for each part, and some of those may be empty. */               \
  X(Softmax) X(LogSoftmax) X(ArgMax) X(ArgMin) X(Concat) X(Gather) X(Split)                    \
  /* Axes: ascending, or for Transpose the permutation. */                                     \
  X(ReduceMean) X(ReduceSum) X(ReduceMax) X(ReduceMin) X(ReduceProd) X(Flip) X(Transpose)      \
  /* Slice: SliceRange. Pad: Padding. PadOrCrop: Bordering. Resize: Resampling. */             \
  X(Slice) X(Pad) X(Expand) X(Tile) X(PadOrCrop) X(Resize)                                     \
  /* Always replaced by their parts while planning, so no kernel sees them. */                 \
  X(GatherElements) X(GatherND) X(ScatterElements) X(ScatterND) X(TopK) X(OneHot) X(Einsum)    \
  X(GridSample) X(Unfold)                                                                      \
  /* Views, which move nothing. The second gives the bytes of a tensor of 4-bit numbers. */    \
  X(Reshape) X(Bytes)                                                                          \
  /* Evaluated at load, so no kernel sees it. */                                               \
  X(BlockWeights)                                                                              \
  /* Evaluated while planning, so no kernel sees them. */                                      \
  X(Shape) X(Size) X(Range) X(Lengths)
// clang-format on

enum class OpKind {
#define EPFORGE_ENUMERATOR(name) k##name,
  EPFORGE_OP_KINDS(EPFORGE_ENUMERATOR)
#undef EPFORGE_ENUMERATOR
};

#define EPFORGE_NAME(name) #name,
inline constexpr const char* kKindNames[] = {EPFORGE_OP_KINDS(EPFORGE_NAME)};
#undef EPFORGE_NAME
inline constexpr size_t kKindCount = std::size(kKindNames);

constexpr const char* Name(OpKind kind) { return kKindNames[static_cast<size_t>(kind)]; }

class KindSet {
 public:
  constexpr KindSet() = default;
  constexpr KindSet(OpKind kind) { words_[Index(kind) / 64] = uint64_t{1} << Index(kind) % 64; }
  constexpr KindSet(std::initializer_list<KindSet> sets) {
    for (const KindSet& set : sets) {
      for (size_t i = 0; i < kWords; ++i) words_[i] |= set.words_[i];
    }
  }
  static constexpr KindSet All() {
    KindSet all;
    for (uint64_t& word : all.words_) word = ~uint64_t{0};
    return all;
  }
  constexpr bool Has(OpKind kind) const { return words_[Index(kind) / 64] >> Index(kind) % 64 & 1; }
  constexpr bool Includes(const KindSet& other) const {
    for (size_t i = 0; i < kWords; ++i) {
      if (other.words_[i] & ~words_[i]) return false;
    }
    return true;
  }

 private:
  static constexpr size_t kWords = kKindCount / 64 + 1;
  static constexpr size_t Index(OpKind kind) { return static_cast<size_t>(kind); }
  uint64_t words_[kWords] = {};
};

}  // namespace epforge
