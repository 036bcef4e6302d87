// What the launch of every operation uses.
#pragma once

#include "arguments.h"
#include "graph/view.h"
#include "kernel_table.h"
#include "reduced/kept.h"
#include "stream.h"

namespace epforge::cuda {

inline constexpr TypeSet kNumbers{kFloats, kIntegers};

// What a grid's first axis holds. Kernels use no other, as those end at 65,535.
inline constexpr int64_t kMaxBlocks = INT32_MAX;

// The views share one shape. Their offsets are left to the caller.
template <int N>
Walk<N> WalkOf(std::vector<View> views) {
  Coalesce(views);
  const Shape& shape = views[0].shape;
  if (shape.size() > kMaxRank) Fail("it has more than ", kMaxRank, " axes that cannot be joined");
  Walk<N> walk{};
  walk.count = ElementCount(shape);
  walk.rank = shape.size();
  for (int axis = 0; axis < walk.rank; ++axis) {
    walk.extents[axis] = DivisorOf(shape[axis]);
    for (int i = 0; i < N; ++i) walk.strides[axis][i] = views[i].strides[axis];
  }
  return walk;
}

// Contiguous, on the device. `data` is null for an operand that was left out.
struct Tensor {
  char* data = nullptr;
  DataType type = DataType::kUndefined;
  Shape shape;

  int64_t Count() const { return ElementCount(shape); }
  char* At(int64_t position) const { return data + position * static_cast<int64_t>(SizeOf(type)); }
};

// The endings of kernels' names: by type, or by an element's width in bytes.
const char* Suffix(DataType type);
std::string WidthSuffix(size_t bytes);

// The greatest power of two, up to `limit`, that divides the address.
size_t AlignmentOf(const void* data, size_t limit);

class Launcher {
 public:
  Launcher(const Step& step, CudaStream& stream) : step(step), op(step.op), stream(stream) {}

  Tensor In(size_t index) const;
  Tensor Out() const { return TensorOf(op.output); }
  Tensor Residual() const { return op.epilogue.residual ? TensorOf(op.inputs.back()) : Tensor{}; }
  // Valid during this operation.
  Tensor Temporary(DataType type, const Shape& shape) const;

  // Runs the kernel `name`_`suffix`.
  template <class Arguments>
  void RunBlocks(const char* name, std::string_view suffix, int64_t blocks, uint32_t block_size,
                 Arguments arguments) const {
    Run(Text(name, "_", suffix), blocks, block_size, &arguments);
  }

  template <class Arguments>
  void RunThreads(const char* name, std::string_view suffix, int64_t threads,
                  const Arguments& arguments) const {
    RunBlocks(name, suffix, (threads + kBlockSize - 1) / kBlockSize, kBlockSize, arguments);
  }

  const Step& step;
  const Op& op;
  CudaStream& stream;

 private:
  static constexpr uint32_t kBlockSize = 256;

  Tensor TensorOf(ValueId id) const;
  void Run(const std::string& name, int64_t blocks, uint32_t block_size, void* arguments) const;
};

struct Kernel {
  using Launch = void(const Launcher&);

  [[gnu::always_inline]] Kernel(OpKind kind, TypeSet types, Launch* launch)
      : kind(kind), types(types), launch(IfKept(kind, launch)) {}

  OpKind kind;
  TypeSet types;
  Launch* launch;
};

using KernelRegistration = KernelTable<Kernel>;

// For a `launch` that serves several kinds, and takes the `Function` of the same name.
#define EPFORGE_CUDA_KERNEL(kind, launch, ...)                                              \
  Kernel {                                                                                  \
    OpKind::k##kind, {__VA_ARGS__}, [](const Launcher& l) { launch(l, Function::k##kind); } \
  }

// Steps that several operations are made of.
void CopyView(const Launcher& l, const Tensor& from, const View& source, const Tensor& to,
              const View& target);
// A contiguous temporary with what `source` shows.
Tensor Materialized(const Launcher& l, const Tensor& from, const View& source);
void PadInto(const Launcher& l, const Tensor& from, const Padding& padding, const Tensor& to);
void ReduceInto(const Launcher& l, Function function, const Tensor& from, const Shape& axes,
                void* to);
// What is to be done to a product's result: its epilogue, and `bias` along the last axis.
Finish FinishOf(const Launcher& l, const void* bias);
// Writes the bias along the output's last axis, for a library call that adds to its output. A
// float16 sum is then rounded once, with its bias.
void FillWithBias(const Launcher& l, const Finish& finish);
// Launches nothing if there is nothing to do.
void RunFinish(const Launcher& l, const Finish& finish);

}  // namespace epforge::cuda
