#include "ops/launcher.h"

#include "device/budget.h"

namespace epforge::cuda {

const char* Suffix(DataType type) {
  switch (type) {
    case DataType::kFloat:
      return "F32";
    case DataType::kFloat16:
      return "F16";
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
    default:
      return "U8";
  }
}

std::string WidthSuffix(size_t bytes) { return Text("B", bytes); }

size_t AlignmentOf(const void* data, size_t limit) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(data) | limit;
  return address & -address;
}

Tensor Launcher::TensorOf(ValueId id) const {
  return {static_cast<char*>(step.addresses[id]), step.graph.TypeOf(id), step.graph.ShapeOf(id)};
}

Tensor Launcher::In(size_t index) const {
  return index < op.OperandCount() ? TensorOf(op.inputs[index]) : Tensor{};
}

Tensor Launcher::Temporary(DataType type, const Shape& shape) const {
  const size_t count = ElementCount(shape);
  return {static_cast<char*>(step.scratch.Take(count * SizeOf(type))), type, shape};
}

void Launcher::Run(const std::string& name, int64_t blocks, uint32_t block_size,
                   void* arguments) const {
  // That is over 500 billion elements, for which no GPU has had the memory so far.
  if (blocks > kMaxBlocks) Fail("it needs ", blocks, " blocks of threads. Use smaller inputs");
  CALL_NVIDIA(cuLaunchKernel, stream.gpu().FindKernel(name), blocks, 1, 1, block_size, 1, 1,
              /*sharedMemBytes=*/0, stream.handle(), &arguments, nullptr);
}

Finish FinishOf(const Launcher& l, const void* bias) {
  const Tensor y = l.Out();
  const Divisor channels = DivisorOf(y.shape.empty() ? 1 : y.shape.back());
  const Epilogue& epilogue = l.op.epilogue;
  return {y.Count(), channels, epilogue.low, epilogue.high, bias, l.Residual().data, y.data};
}

void FillWithBias(const Launcher& l, const Finish& finish) {
  const int64_t channels = finish.channels.value;
  const Tensor bias{static_cast<char*>(const_cast<void*>(finish.bias)), l.Out().type, {channels}};
  const Tensor y{static_cast<char*>(finish.y), bias.type, {finish.count / channels, channels}};
  CopyView(l, bias, View::Broadcasting(bias.shape, y.shape), y, View::Whole(y.shape));
}

void RunFinish(const Launcher& l, const Finish& finish) {
  if (finish.bias || finish.residual || Epilogue{false, finish.low, finish.high}.Clamps()) {
    l.RunThreads("Finish", Suffix(l.Out().type), finish.count, finish);
  }
}

}  // namespace epforge::cuda
