// An operation is plain data, so a graph can be copied, printed, parsed and compared.
#pragma once

#include <memory>

#include "graph/attributes.h"
#include "graph/kinds.h"

namespace epforge {

enum class Activation : uint8_t { kNone, kGelu, kGeluTanh, kSilu };

// What an operation does to its result before storing it: add its last input, activate, then clamp.
struct Epilogue {
  bool residual = false;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  // Only `FuseActivations` sets it.
  Activation activation = Activation::kNone;

  bool Clamps() const { return low != Epilogue{}.low || high != Epilogue{}.high; }
  bool Activates() const { return activation != Activation::kNone; }
  bool Any() const { return residual || Activates() || Clamps(); }
};

// An integer q stands for `(q - zero_point) * scale`. There is one of each for the whole tensor,
// or for each index along `axis`.
struct Quantization {
  std::vector<float> scales;
  Shape zero_points;
  int64_t axis = 0;
};

// The operands of an operation on real numbers that are stored as integers.
struct QuantizedForm {
  std::vector<std::optional<Quantization>> inputs;
  std::optional<Quantization> output;
  // Whether the model lets the first input be rounded to eight bits in each run.
  bool dynamic = false;
};

// The constants that the backend took when the partition was loaded, in a form of its own.
struct PackedInputs {
  // They are the inputs from the second on. A kernel gets their shapes, but no address.
  int64_t count = 0;
  // What `Kernels::Pack` returned.
  int64_t handle = 0;

  bool Any() const { return count > 0 || handle != 0; }
  bool Has(size_t input) const { return input >= 1 && static_cast<int64_t>(input) <= count; }
};

using ValueId = int;
inline constexpr ValueId kNoValue = -1;

struct Op {
  // Out of line, as they are long and nearly every file needs them.
  Op();
  Op(const Op&);
  Op(Op&&) noexcept;
  Op& operator=(const Op&);
  Op& operator=(Op&&) noexcept;
  ~Op();

  OpKind kind = OpKind::kReshape;
  std::vector<ValueId> inputs;
  // Values whose contents decide its shapes, such as Reshape's target, with `kNoValue` for one that
  // is omitted. Inferring the shapes uses them up.
  std::vector<ValueId> parameters;
  // Nearly every kind has only this one.
  ValueId output = kNoValue;
  std::vector<ValueId> further_outputs;
  Attributes attributes;
  // These three are set only where a backend asks for that.
  Epilogue epilogue;
  std::shared_ptr<const QuantizedForm> quantized;
  PackedInputs packed;
  // The ONNX node that it came from, as messages name it.
  std::string node;
  // If it has absorbed nodes that follow that one, the last of them.
  std::string last_node;
  // Whether its tensors are so small that it may be part of shape arithmetic.
  bool small = false;
  // Whether it is evaluated while planning, and so never reaches the backend.
  bool on_host = false;

  template <class T>
  const T& As() const {
    return std::get<T>(attributes);
  }
  template <class T>
  T& As() {
    return std::get<T>(attributes);
  }

  size_t OutputCount() const { return 1 + further_outputs.size(); }
  ValueId Output(size_t index) const { return index == 0 ? output : further_outputs[index - 1]; }
  ValueId& Output(size_t index) { return index == 0 ? output : further_outputs[index - 1]; }
  std::vector<ValueId> Outputs() const;
  ValueId Parameter(size_t index) const {
    return index < parameters.size() ? parameters[index] : kNoValue;
  }

  // The node whose result it gives.
  const std::string& LastNode() const { return last_node.empty() ? node : last_node; }

  // The inputs without the epilogue's.
  size_t OperandCount() const { return inputs.size() - epilogue.residual; }
  // Null for an input that is stored as it is meant.
  const Quantization* QuantizationOf(size_t input) const;

  void Become(OpKind new_kind, std::vector<ValueId> new_inputs, Attributes new_attributes = {});
};

}  // namespace epforge
