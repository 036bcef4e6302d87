// What every operation uses to prepare its launches.
#pragma once

#include "arguments.h"
#include "device/place.h"
#include "graph/view.h"
#include "kernel_table.h"
#include "ops/candidates.h"
#include "reduced/kept.h"
#include "stream.h"

namespace epforge::cuda {

inline constexpr TypeSet kNumbers{kFloats, kIntegers};

// What a grid's first axis holds. Kernels use no other, as those end at 65,535.
inline constexpr int64_t kMaxBlocks = INT32_MAX;

// The most that a thread moves at once.
inline constexpr size_t kMaxMoveBytes = 16;

// How many parts of `size` it takes to hold `count`.
inline int64_t PartsFor(int64_t count, int64_t size) { return (count + size - 1) / size; }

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

// Every tensor has the alignment of the driver's allocations, so a place's offset tells its own.
inline constexpr MemoryRules kMemoryRules{256, 0, 256};

// Contiguous, on the device. `data` is nowhere for an operand that was left out.
struct Tensor {
  Place data;
  DataType type = DataType::kUndefined;
  Shape shape;

  int64_t Count() const { return ElementCount(shape); }
  Place At(int64_t position) const { return data + position * static_cast<int64_t>(SizeOf(type)); }
};

// The endings of kernels' names: by type, or by an element's width in bytes.
const char* Suffix(DataType type);
std::string WidthSuffix(size_t bytes);

// How many floats of a type a thread reads at once.
struct Pack {
  // The widest for rows of this length, which begin at an aligned address.
  static Pack For(DataType type, int64_t row);

  DataType type;
  int64_t lanes = 1;

  std::string Suffix() const;
};

// The greatest power of two, up to `limit`, that divides the address.
size_t AlignmentOf(Place place, size_t limit);

// A launch or a library's call, with all that does not depend on addresses. False where the library
// turns the call down.
using Command = std::function<bool(const Addresses&)>;

struct Program {
  std::vector<Command> commands;
  size_t temporary_bytes = 0;

  // No input is overwritten, so after a call that is turned down another program can start again.
  bool Launch(const Addresses& addresses) const;
};

// Thrown by a candidate that cannot compute the operation.
struct Unsuitable {};

// Collects the commands of one operation, for one of its candidates.
class Launcher {
 public:
  Launcher(const Operation& described, CudaStream& own_stream, Candidate chosen = {})
      : operation(described), op(described.op()), stream(own_stream), candidate(chosen) {}

  Tensor In(size_t index) const;
  Tensor Out(size_t index = 0) const {
    return index < op.OutputCount() ? TensorOf(op.Output(index)) : Tensor{};
  }
  Tensor Residual() const { return op.epilogue.residual ? TensorOf(op.inputs.back()) : Tensor{}; }
  // Valid during this operation.
  Place Workspace(size_t bytes);
  Tensor Temporary(DataType type, const Shape& shape);

  void Add(Command command) { program.commands.push_back(std::move(command)); }

  // Adds the kernel `name`_`suffix`. `bind(arguments, addresses)` fills in its pointers.
  template <class Arguments, class Bind>
  void RunBlocks(const char* name, std::string_view suffix, int64_t blocks, uint32_t block_size,
                 Arguments arguments, Bind bind) {
    Add([=, grid = GridOf(name, suffix, blocks, block_size)](const Addresses& at) mutable {
      bind(arguments, at);
      return grid.Launch(&arguments);
    });
  }

  // The same, where `bind` also returns how many of the blocks this launch needs.
  template <class Arguments, class Bind>
  void RunSomeBlocks(const char* name, std::string_view suffix, int64_t blocks, uint32_t block_size,
                     Arguments arguments, Bind bind) {
    Add([=, grid = GridOf(name, suffix, blocks, block_size)](const Addresses& at) mutable {
      grid.blocks = bind(arguments, at);
      return grid.Launch(&arguments);
    });
  }

  template <class Arguments, class Bind>
  void RunThreads(const char* name, std::string_view suffix, int64_t threads,
                  const Arguments& arguments, Bind bind) {
    RunBlocks(name, suffix, PartsFor(threads, kBlockSize), kBlockSize, arguments, bind);
  }

  const Operation& operation;
  const Op& op;
  CudaStream& stream;
  const Candidate candidate;
  Program program;

 private:
  struct Grid {
    CUfunction kernel;
    uint32_t blocks;
    uint32_t block_size;
    CUstream stream;

    bool Launch(void* arguments) const;
  };

  Tensor TensorOf(ValueId id) const;
  Grid GridOf(const char* name, std::string_view suffix, int64_t blocks, uint32_t block_size) const;
};

// Binds a kernel's `x` and `y`.
inline auto Mapping(Place x, Place y) {
  return [=](auto& arguments, const Addresses& at) {
    arguments.x = at(x);
    arguments.y = at(y);
  };
}

// What is to be done to a product's result: its epilogue, and a bias along the last axis.
struct Finishing {
  Finish arguments;
  Place bias, residual, y;

  Finish Bound(const Addresses& at) const;
  // For `count` elements, which begin so many bytes on.
  Finishing Part(int64_t count, int64_t offset) const;
  // For a library call that has clamped already.
  void DropBounds();
};

// An Attention's bias and mask.
struct Masks {
  Masking arguments = {};
  Place bias = {}, mask = {};

  Masking Bound(const Addresses& at) const;
};

struct Kernel {
  using Launch = void(Launcher&);
  // Refuses what `launch` is not for. Shapes may still be unknown.
  using Check = void(const Graph&, const Op&);

  // The fixed rules go on to the next if one is `Unsuitable` or turned down. The last always works.
  using List = Candidates(const Launcher&);

  [[gnu::always_inline]] Kernel(OpKind kind, TypeSet types, Launch* launch, Check* check = nullptr,
                                List* candidates = nullptr)
      : kind(kind),
        types(types),
        launch(IfKept(kind, launch)),
        check(check),
        candidates(IfKept(kind, candidates)) {}

  OpKind kind;
  TypeSet types;
  Launch* launch;
  Check* check;
  // Null if there is only one way.
  List* candidates;
};

using KernelRegistration = KernelTable<Kernel>;

// Nothing if the candidate is `Unsuitable`.
std::optional<Program> ProgramOf(const Operation& operation, CudaStream& stream,
                                 const Candidate& candidate);

// For a `launch` that serves several kinds, and takes the `Function` of the same name.
#define EPFORGE_CUDA_KERNEL(kind, launch, ...)                                        \
  Kernel {                                                                            \
    OpKind::k##kind, {__VA_ARGS__}, [](Launcher& l) { launch(l, Function::k##kind); } \
  }

// Steps that several operations are made of.
void CopyView(Launcher& l, const Tensor& from, const View& source, const Tensor& to,
              const View& target);
// A contiguous temporary with what `source` shows.
Tensor Materialized(Launcher& l, const Tensor& from, const View& source);
void PadInto(Launcher& l, const Tensor& from, const Padding& padding, const Tensor& to);
void ReduceInto(Launcher& l, Function function, const Tensor& from, const Shape& axes, Place to);
Masks MasksOf(const Launcher& l, const Shape& scores);
// Turns attention's float32 scores into its weights, which may lie in the same place.
void WeighScores(Launcher& l, const Tensor& scores, const Tensor& weights);
// Whether the epilogue ends in a plain Relu, as the libraries have it.
bool EndsInRelu(const Op& op);
Finishing FinishOf(Launcher& l, Place bias);
// Writes the bias along the output's last axis, for a library call that adds to its output. A
// float16 sum is then rounded once, with its bias.
void FillWithBias(Launcher& l, const Finishing& finish);
// Launches nothing if there is nothing to do.
void RunFinish(Launcher& l, const Finishing& finish);

}  // namespace epforge::cuda
