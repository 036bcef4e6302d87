// Every kernel, under a name such as Chain_F32 by which the provider asks the driver for it.
// The tests compile this same file for the host.

#include "attention.h"
#include "blocks.h"
#include "cache.h"
#include "chain.h"
#include "elementwise.h"
#include "finish.h"
#include "indexing.h"
#include "matrix.h"
#include "movement.h"
#include "norms.h"
#include "rotary.h"
#include "rows.h"
#include "tiled_attention.h"
#include "tiled_convolution.h"
#include "trial.h"
#include "window.h"

#ifndef EPFORGE_KERNEL
// How many blocks must fit a multiprocessor. With 0, ptxas chooses, and may spill to fit one more.
template <class Arguments>
constexpr int kLeastBlocks =
    epforge::cuda::kMostThreads<Arguments> < epforge::cuda::kMaxBlock ? 2 : 0;

// As a grid constant, the arguments are indexed where they lie, and not copied for each thread.
#define EPFORGE_KERNEL(Arguments, T)                                                             \
  extern "C" __global__ void __launch_bounds__(kMostThreads<Arguments>, kLeastBlocks<Arguments>) \
      Arguments##_##T(const __grid_constant__ Arguments arguments) {                             \
    Run<T>(arguments);                                                                           \
  }
#endif

#define FOR_FLOATS(Arguments) EPFORGE_KERNEL(Arguments, F32) EPFORGE_KERNEL(Arguments, F16)

#define FOR_PACKS(Arguments)       \
  FOR_FLOATS(Arguments)            \
  EPFORGE_KERNEL(Arguments, F32x4) \
  EPFORGE_KERNEL(Arguments, F16x8)

#define FOR_INTEGERS(Arguments)  \
  EPFORGE_KERNEL(Arguments, I8)  \
  EPFORGE_KERNEL(Arguments, U8)  \
  EPFORGE_KERNEL(Arguments, I16) \
  EPFORGE_KERNEL(Arguments, I32) \
  EPFORGE_KERNEL(Arguments, I64)

#define FOR_NUMBERS(Arguments) FOR_FLOATS(Arguments) FOR_INTEGERS(Arguments)

#define FOR_WIDTHS(Arguments)   \
  EPFORGE_KERNEL(Arguments, B1) \
  EPFORGE_KERNEL(Arguments, B2) \
  EPFORGE_KERNEL(Arguments, B4) \
  EPFORGE_KERNEL(Arguments, B8)

namespace epforge::cuda {

FOR_INTEGERS(Unary)
FOR_NUMBERS(Binary)
FOR_NUMBERS(Reduce)
FOR_NUMBERS(Cast)
FOR_NUMBERS(SortRound)
EPFORGE_KERNEL(Cast, F64)
EPFORGE_KERNEL(Cast, BF16)
EPFORGE_KERNEL(Accumulate, F32)
EPFORGE_KERNEL(Accumulate, I32)
EPFORGE_KERNEL(Accumulate, I64)
EPFORGE_KERNEL(MultiplyBytes, I8)

FOR_PACKS(Chain)
FOR_PACKS(Softmax)
FOR_PACKS(LayerNorm)
FOR_PACKS(RmsNorm)
FOR_PACKS(BatchNorm)
FOR_PACKS(Finish)
FOR_PACKS(Convolve)
FOR_PACKS(ConvolveTiles)
FOR_PACKS(Pooling)
FOR_PACKS(AttendTiles)

FOR_FLOATS(Weigh)
FOR_FLOATS(Multiply)
FOR_FLOATS(SumTaps)
FOR_FLOATS(Rotate)
FOR_FLOATS(Attend)
FOR_FLOATS(JoinParts)
FOR_FLOATS(MultiplyBlocks)
FOR_FLOATS(DequantizeBlocks)
FOR_FLOATS(Compare)
FOR_FLOATS(Randomize)
EPFORGE_KERNEL(Randomize, U8)

FOR_WIDTHS(Fill)
FOR_WIDTHS(Where)
FOR_WIDTHS(Scatter)
FOR_WIDTHS(Copy)
EPFORGE_KERNEL(Copy, B16)
FOR_WIDTHS(Gather)
EPFORGE_KERNEL(Gather, B16)
EPFORGE_KERNEL(Append, B2)
EPFORGE_KERNEL(Append, B4)
EPFORGE_KERNEL(Append, B8)
EPFORGE_KERNEL(Append, B16)

}  // namespace epforge::cuda
