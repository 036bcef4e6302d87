#include "ops/launcher.h"

#include <algorithm>
#include <utility>

namespace epforge::cuda {

const char* Suffix(DataType type) {
  switch (type) {
    case DataType::kFloat:
      return "F32";
    case DataType::kFloat16:
      return "F16";
    case DataType::kBfloat16:
      return "BF16";
    case DataType::kDouble:
      return "F64";
    case DataType::kInt8:
      return "I8";
    case DataType::kInt16:
      return "I16";
    case DataType::kInt32:
      return "I32";
    case DataType::kInt64:
      return "I64";
    case DataType::kUint8:
    case DataType::kBool:
      return "U8";
    default:
      Fail("no kernel computes in the type ", Name(type));
  }
}

std::string WidthSuffix(size_t bytes) { return Text("B", bytes); }

Pack Pack::For(DataType type, int64_t row) {
  const int64_t lanes = kMaxMoveBytes / SizeOf(type);
  return {type, row % lanes == 0 ? lanes : 1};
}

std::string Pack::Suffix() const {
  return lanes == 1 ? cuda::Suffix(type) : Text(cuda::Suffix(type), "x", lanes);
}

bool Program::Launch(const Addresses& addresses) const {
  return std::all_of(commands.begin(), commands.end(),
                     [&](const Command& command) { return command(addresses); });
}

std::optional<Program> ProgramOf(const Operation& operation, CudaStream& stream,
                                 const Candidate& candidate) {
  Launcher launcher(operation, stream, candidate);
  try {
    KernelRegistration::Of(launcher.op.kind).launch(launcher);
  } catch (const Unsuitable&) {
    return {};
  }
  return std::move(launcher.program);
}

size_t AlignmentOf(Place place, size_t limit) {
  const uint64_t address = place.offset | limit;
  return address & -address;
}

Tensor Launcher::TensorOf(ValueId id) const {
  return {{id}, operation.graph.TypeOf(id), operation.graph.ShapeOf(id)};
}

Tensor Launcher::In(size_t index) const {
  return index < op.OperandCount() ? TensorOf(op.inputs[index]) : Tensor{};
}

Place Launcher::Workspace(size_t bytes) {
  if (bytes == 0) return {};
  size_t& used = program.temporary_bytes;
  return Place{Place::kTemporaries} + std::exchange(used, used + kMemoryRules.Footprint(bytes));
}

Tensor Launcher::Temporary(DataType type, const Shape& shape) {
  return {Workspace(BytesOf(type, ElementCount(shape))), type, shape};
}

Launcher::Grid Launcher::GridOf(const char* name, std::string_view suffix, int64_t blocks,
                                uint32_t block_size) const {
  // That is over 500 billion elements, for which no GPU has had the memory so far.
  if (blocks > kMaxBlocks) Fail("it needs ", blocks, " blocks of threads. Use smaller inputs");
  return {stream.gpu().FindKernel(Text(name, "_", suffix)), static_cast<uint32_t>(blocks),
          block_size, stream.handle()};
}

bool Launcher::Grid::Launch(void* arguments) const {
  CALL_NVIDIA(cuLaunchKernel, kernel, blocks, 1, 1, block_size, 1, 1, /*sharedMemBytes=*/0, stream,
              &arguments, nullptr);
  return true;
}

Finish Finishing::Bound(const Addresses& at) const {
  Finish bound = arguments;
  bound.bias = at(bias);
  bound.residual = at(residual);
  bound.y = at(y);
  return bound;
}

Finishing Finishing::Part(int64_t count, int64_t offset) const {
  Finishing part{arguments, bias, residual + offset, y + offset};
  part.arguments.count = count;
  return part;
}

void Finishing::DropBounds() {
  arguments.low = Epilogue{}.low;
  arguments.high = Epilogue{}.high;
}

Masking Masks::Bound(const Addresses& at) const {
  Masking bound = arguments;
  bound.bias = at(bias);
  bound.mask = at(mask);
  return bound;
}

bool EndsInRelu(const Op& op) {
  return op.epilogue.low == 0 && op.epilogue.high == Epilogue{}.high && !op.epilogue.Activates();
}

Finishing FinishOf(Launcher& l, Place bias) {
  const Tensor y = l.Out();
  const Divisor channels = DivisorOf(y.shape.empty() ? 1 : y.shape.back());
  const Epilogue& epilogue = l.op.epilogue;
  constexpr Function kActivations[] = {Function::kIdentity, Function::kGelu, Function::kGeluTanh,
                                       Function::kSilu};
  const Function activation = kActivations[static_cast<size_t>(epilogue.activation)];
  return {{y.Count(), channels, activation, epilogue.low, epilogue.high},
          bias,
          l.Residual().data,
          y.data};
}

void FillWithBias(Launcher& l, const Finishing& finish) {
  const int64_t channels = finish.arguments.channels.value;
  const Tensor bias{finish.bias, l.Out().type, {channels}};
  const Tensor y{finish.y, bias.type, {finish.arguments.count / channels, channels}};
  CopyView(l, bias, View::Broadcasting(bias.shape, y.shape), y, View::Whole(y.shape));
}

void RunFinish(Launcher& l, const Finishing& finish) {
  const Finish& rest = finish.arguments;
  const bool clamps = Epilogue{false, rest.low, rest.high}.Clamps();
  if (!finish.bias && !finish.residual && !clamps && rest.activation == Function::kIdentity) return;
  // Each part of a batch begins at an aligned address.
  const Pack pack = Pack::For(l.Out().type, finish.bias ? rest.channels.value : rest.count);
  l.RunThreads("Finish", pack.Suffix(), rest.count / pack.lanes, rest,
               [=](Finish& arguments, const Addresses& at) { arguments = finish.Bound(at); });
}

}  // namespace epforge::cuda
