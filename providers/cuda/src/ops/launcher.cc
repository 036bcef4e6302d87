#include "ops/launcher.h"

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

Masking Masks::Bound(const Addresses& at) const {
  Masking bound = arguments;
  bound.bias = at(bias);
  bound.mask = at(mask);
  return bound;
}

Finishing FinishOf(Launcher& l, Place bias) {
  const Tensor y = l.Out();
  const Divisor channels = DivisorOf(y.shape.empty() ? 1 : y.shape.back());
  const Epilogue& epilogue = l.op.epilogue;
  return {{y.Count(), channels, epilogue.low, epilogue.high}, bias, l.Residual().data, y.data};
}

void FillWithBias(Launcher& l, const Finishing& finish) {
  const int64_t channels = finish.arguments.channels.value;
  const Tensor bias{finish.bias, l.Out().type, {channels}};
  const Tensor y{finish.y, bias.type, {finish.arguments.count / channels, channels}};
  CopyView(l, bias, View::Broadcasting(bias.shape, y.shape), y, View::Whole(y.shape));
}

void RunFinish(Launcher& l, const Finishing& finish) {
  if (!finish.bias && !finish.residual && !l.op.epilogue.Clamps()) return;
  l.RunThreads("Finish", Suffix(l.Out().type), finish.arguments.count, finish.arguments,
               [=](Finish& arguments, const Addresses& at) { arguments = finish.Bound(at); });
}

}  // namespace epforge::cuda
