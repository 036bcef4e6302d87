// Weights that are quantised in blocks.

#include "ops/blocks.h"

#include <algorithm>
#include <cstring>

#include "graph/half.h"
#include "graph/text.h"
#include "ops/registry.h"
#include "ops/shaped.h"

namespace epforge {
namespace {

Shape InferBytes(const Graph& graph, Op& op) {
  return {static_cast<int64_t>(graph.BytesOf(op.inputs[0]))};
}

void EvaluateBytes(const Graph& graph, const Op& op, size_t, HostTensor& result) {
  std::memcpy(result.data(), graph.ContentOf(op.inputs[0]), result.count());
}

Shape InferUnpack(const Graph& graph, Op& op) {
  return {graph.CountOf(op.inputs[0]) * (8 / op.As<Blocks>().bits)};
}

void EvaluateUnpack(const Graph& graph, const Op& op, size_t, HostTensor& result) {
  const Blocks& form = op.As<Blocks>();
  const uint8_t* bytes = graph.HostOf(op.inputs[0]).bytes().data();
  const int sign = form.is_signed << (form.bits - 1);
  for (int64_t i = 0; i < result.count(); ++i) {
    const int level = bytes[i * form.bits / 8] >> i * form.bits % 8 & ((1 << form.bits) - 1);
    static_cast<float*>(result.data())[i] = (level ^ sign) - sign;
  }
}

void DecomposeUnpack(Emitter& e, const Op& op) {
  const Blocks& form = op.As<Blocks>();
  const auto quotient = [&](ValueId x, int divisor) {
    return e.Emit(OpKind::kFloor, {e.WithScalar(OpKind::kMul, x, 1.0 / divisor)});
  };
  const int range = 1 << form.bits;
  ValueId levels =
      e.Cast(Viewed(e, op.inputs[0], {e.graph().CountOf(op.inputs[0]), 1}), DataType::kFloat);
  if (form.bits == 4) {
    const ValueId high = quotient(levels, range);
    const ValueId low = e.Sub(levels, e.WithScalar(OpKind::kMul, high, range));
    levels = e.Emit(OpKind::kConcat, {low, high}, Axis{1});
  }
  if (form.is_signed) {
    levels = e.Sub(levels, e.WithScalar(OpKind::kMul, quotient(levels, range / 2), range));
  }
  e.Assign(Viewed(e, levels, ExtentsOf(e, op.output)), op.output);
}

// The matrix that the weights stand for, with a column for each of their rows.
Shape InferBlockWeights(const Graph& graph, Op& op) {
  const Blocks& form = op.As<Blocks>();
  return {form.depth, graph.CountOf(op.inputs[1]) / form.PerRow()};
}

void EvaluateBlockWeights(const Graph& graph, const Op& op, size_t, HostTensor& result) {
  const BlockReader weights(graph, op, 0);
  const Blocks& form = weights.form();
  const int64_t rows = weights.rows();
  // A block of all the rows at a time, which the cache holds while it is written across.
  for (int64_t block = 0; block < form.PerRow(); ++block) {
    const int64_t count = std::min(form.size, form.depth - block * form.size);
    for (int64_t row = 0; row < rows; ++row) {
      const uint8_t* bytes = weights.Bytes(row, block);
      const float zero_point = weights.ZeroPoint(row, block);
      const float scale = weights.Scale(row, block);
      for (int64_t i = 0, at = block * form.size * rows + row; i < count; ++i, at += rows) {
        const float weight = (weights.Level(bytes, i) - zero_point) * scale;
        if (result.type() == DataType::kFloat) {
          static_cast<float*>(result.data())[at] = weight;
        } else if (result.type() == DataType::kFloat16) {
          static_cast<uint16_t*>(result.data())[at] = ToFloat16(weight);
        } else {
          result.Set(at, weight);
        }
      }
    }
  }
}

Shape InferBlockMatMul(const Graph& graph, Op& op) {
  const Blocks& form = op.As<Blocks>();
  Shape shape = graph.ShapeOf(op.inputs[0]);
  if (shape.empty() || shape.back() != form.depth) {
    Fail("the shape ", shape, " does not end with K, which is ", form.depth);
  }
  shape.back() = graph.CountOf(op.inputs[2]) / form.PerRow();
  return shape;
}

void DecomposeBlockMatMul(Emitter& e, const Op& op) {
  const Blocks& form = op.As<Blocks>();
  const ValueId weights = e.EmitAs(e.graph().TypeOf(op.output), OpKind::kBlockWeights,
                                   {op.inputs.begin() + 1, op.inputs.end()}, form);
  e.Declare(weights, Shape{form.depth, e.graph().CountOf(op.inputs[2]) / form.PerRow()});
  e.Assign(e.Emit(OpKind::kMatMul, {op.inputs[0], weights}), op.output);
}

constexpr Kind kKinds[] = {
    Kind(OpKind::kBlockMatMul, InferBlockMatMul).Inputs(3, 4).Decomposed(DecomposeBlockMatMul),
    Kind(OpKind::kBlockWeights, InferBlockWeights, kUnpacks | kFolded)
        .Inputs(2, 3)
        .Evaluated(EvaluateBlockWeights),
    Kind(OpKind::kBytes, InferBytes, kAliases).Evaluated(EvaluateBytes),
    Kind(OpKind::kUnpack, InferUnpack, kUnpacks).Evaluated(EvaluateUnpack).InParts(DecomposeUnpack),
};
const KindRegistration kRegistration(kKinds);

}  // namespace

BlockReader::BlockReader(const Graph& graph, const Op& op, size_t first)
    : form_(op.As<Blocks>()),
      bytes_(static_cast<const uint8_t*>(graph.ContentOf(op.inputs[first]))),
      zero_points_(op.inputs.size() > first + 2
                       ? static_cast<const float*>(graph.ContentOf(op.inputs[first + 2]))
                       : nullptr),
      scales_(graph.CountOf(op.inputs[first + 1])) {
  const ValueId id = op.inputs[first + 1];
  const void* given = graph.ContentOf(id);
  if (graph.TypeOf(id) == DataType::kFloat) {
    std::memcpy(scales_.data(), given, graph.BytesOf(id));
    return;
  }
  const auto* narrow = static_cast<const uint16_t*>(given);
  for (size_t i = 0; i < scales_.size(); ++i) {
    const uint32_t upper = narrow[i] << 16;
    std::memcpy(&scales_[i], &upper, sizeof upper);
    if (graph.TypeOf(id) == DataType::kFloat16) scales_[i] = FromFloat16(narrow[i]);
  }
}

std::string FormOfBlocks(const Graph& graph, const Op& op) {
  std::string text = Text(Name(graph.TypeOf(op.output)), Print(op.attributes));
  for (size_t i = 2; i < op.inputs.size(); ++i) {
    const ValueId id = op.inputs[i];
    text += Text(" ", graph.values[id].weight, ":");
    if (graph.values[id].weight != kNoWeight) continue;
    text.append(static_cast<const char*>(graph.ContentOf(id)), graph.BytesOf(id));
  }
  return text;
}

}  // namespace epforge
