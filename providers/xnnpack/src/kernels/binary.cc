// Elementwise operations that broadcast.

#include <cmath>

#include "kernels/rows.h"
#include "simd/kernels.h"

namespace epforge::xnnpack {
namespace {

template <class T, class Formula>
void Zip(Lowering& lowering, Formula formula) {
  lowering.run = [=, &op = lowering.op,
                  rows = Rows::Elementwise(lowering.graph, lowering.op)](const Frame& frame) {
    rows.Spread(frame.threads, [&](const Row& row) {
      const T* a = frame.At<T>(op.inputs[0]) + row.starts[0];
      const T* b = frame.At<T>(op.inputs[1]) + row.starts[1];
      auto* y = frame.At<decltype(formula(*a, *b))>(op.output) + row.starts[2];
      const auto [a_stride, b_stride, length] =
          std::tuple(row.strides[0], row.strides[1], row.length);
      for (int64_t i = 0; i < length; ++i) y[i] = formula(a[i * a_stride], b[i * b_stride]);
    });
  };
}

// `formula` takes two numbers of any one type.
template <class Formula>
void ZipNumbers(Lowering& lowering, Formula formula) {
  WithType(lowering.graph.TypeOf(lowering.op.inputs[0]),
           [&](auto zero) { Zip<decltype(zero)>(lowering, formula); });
}

// False where XNNPACK has no node for it.
bool Node(Lowering& lowering, xnn_binary_operator kind) {
  const Graph& graph = lowering.graph;
  const Op& op = lowering.op;
  if (graph.TypeOf(op.output) != DataType::kFloat && !op.quantized) return false;
  const std::vector<View> views = Rows::Elementwise(graph, op).views();
  if (views[0].shape.size() > XNN_MAX_TENSOR_DIMS) return false;
  lowering.define = [=, &graph, &op](Subgraph& subgraph) {
    const auto input = [&](size_t i) {
      return subgraph.Input(op.inputs[i], views[i].SourceShape(), Element::OfInput(graph, op, i));
    };
    const Element result = Element::OfOutput(graph, op);
    subgraph.Binary(kind, input(0), input(1), subgraph.Output(op.output, views[2].shape, result),
                    result.Binding(op.epilogue));
  };
  return true;
}

template <class Operator>
void ZipQuantized(Lowering& lowering) {
  const Element left = Element::OfInput(lowering.graph, lowering.op, 0);
  const Element right = Element::OfInput(lowering.graph, lowering.op, 1);
  const Element result = Element::OfOutput(lowering.graph, lowering.op);
  Zip<int8_t>(lowering, [=, clamp = lowering.op.epilogue](int8_t a, int8_t b) -> int8_t {
    const float exact =
        Operator()((a - left.zero_point) * left.scale, (b - right.zero_point) * right.scale);
    const float steps = std::nearbyint(std::clamp(exact, clamp.low, clamp.high) / result.scale);
    return std::clamp<float>(steps + result.zero_point, INT8_MIN, INT8_MAX);
  });
}

// Integers wrap around.
template <xnn_binary_operator kKind, class Operator>
void Arithmetic(Lowering& lowering) {
  if (Node(lowering, kKind)) return;
  if (lowering.op.quantized) return ZipQuantized<Operator>(lowering);
  ZipNumbers(lowering, [](auto a, auto b) -> decltype(a) {
    using Wide = std::conditional_t<std::is_integral_v<decltype(a)>, uint64_t, float>;
    return Operator()(Wide(a), Wide(b));
  });
}

void Add(Lowering& lowering) {
  const Op& op = lowering.op;
  if (op.quantized || !op.epilogue.Clamps())
    return Arithmetic<xnn_binary_add, std::plus<>>(lowering);
  // XNNPACK would clamp in a second pass.
  lowering.run = [&op, count = lowering.graph.CountOf(op.output)](const Frame& frame) {
    frame.threads.ForRanges(count, 1, [&, add = Vectors().add_clamp](size_t begin, size_t end) {
      add(frame.At<float>(op.inputs[0]) + begin, frame.At<float>(op.inputs[1]) + begin,
          frame.At<float>(op.output) + begin, end - begin, op.epilogue.low, op.epilogue.high);
    });
  };
}

void Div(Lowering& lowering) {
  if (Node(lowering, xnn_binary_divide)) return;
  ZipNumbers(lowering, [](auto a, auto b) -> decltype(a) {
    // The lowest integer over -1 would trap.
    if constexpr (std::is_integral_v<decltype(a)> && std::is_signed_v<decltype(a)>) {
      if (b == -1) return 0 - static_cast<uint64_t>(a);
    }
    return a / b;
  });
  const ValueId divisor = lowering.op.inputs[1];
  if (!kIntegers.Has(lowering.graph.TypeOf(divisor))) return;
  lowering.run = [divisor, &graph = lowering.graph, divide = lowering.run](const Frame& frame) {
    WithType(graph.TypeOf(divisor), [&](auto zero) {
      const auto* first = frame.At<decltype(zero)>(divisor);
      if (std::count(first, first + graph.CountOf(divisor), zero))
        Fail("an integer is divided by zero");
    });
    divide(frame);
  };
}

void Pow(Lowering& lowering) {
  const std::optional<Number> exponent = lowering.graph.ScalarOf(lowering.op.inputs[1]);
  if (exponent == 2) return Zip<float>(lowering, [](float a, float) { return a * a; });
  Zip<float>(lowering, [](float a, float b) { return std::pow(a, b); });
}

void Fmod(Lowering& lowering) {
  Zip<float>(lowering, [](float a, float b) { return std::fmod(a, b); });
}

// XNNPACK's minimum and maximum lose a NaN.
template <class Wins>
void Extreme(Lowering& lowering) {
  ZipNumbers(lowering, [](auto a, auto b) { return Wins()(b, a) || b != b ? b : a; });
}

template <class Test>
void Compare(Lowering& lowering) {
  ZipNumbers(lowering, [](auto a, auto b) -> uint8_t { return Test()(a, b); });
}

template <class Test>
void Logic(Lowering& lowering) {
  Zip<uint8_t>(lowering, [](uint8_t a, uint8_t b) -> uint8_t { return Test()(a, b); });
}

void Where(Lowering& lowering) {
  const Op& op = lowering.op;
  WithSize(lowering.graph.TypeOf(op.output), [&](auto zero) {
    using T = decltype(zero);
    lowering.run = [&op, rows = Rows::Elementwise(lowering.graph, op)](const Frame& frame) {
      rows.Spread(frame.threads, [&](const Row row) {
        const uint8_t* condition = frame.At<uint8_t>(op.inputs[0]) + row.starts[0];
        const T* a = frame.At<T>(op.inputs[1]) + row.starts[1];
        const T* b = frame.At<T>(op.inputs[2]) + row.starts[2];
        T* y = frame.At<T>(op.output) + row.starts[3];
        for (int64_t i = 0; i < row.length; ++i) {
          const T choices[] = {b[i * row.strides[2]], a[i * row.strides[1]]};
          y[i] = choices[condition[i * row.strides[0]] != 0];
        }
      });
    };
  });
}

const KernelRegistration kRegistration{
    {OpKind::kAdd, kNumbers, Add},
    {OpKind::kAnd, DataType::kBool, Logic<std::logical_and<>>},
    {OpKind::kDiv, kNumbers, Div},
    {OpKind::kEqual, kValues, Compare<std::equal_to<>>},
    {OpKind::kFmod, DataType::kFloat, Fmod},
    {OpKind::kGreater, kNumbers, Compare<std::greater<>>},
    {OpKind::kGreaterOrEqual, kNumbers, Compare<std::greater_equal<>>},
    {OpKind::kMax, kNumbers, Extreme<std::greater<>>},
    {OpKind::kMin, kNumbers, Extreme<std::less<>>},
    {OpKind::kMul, kNumbers, Arithmetic<xnn_binary_multiply, std::multiplies<>>},
    {OpKind::kOr, DataType::kBool, Logic<std::logical_or<>>},
    {OpKind::kPow, DataType::kFloat, Pow},
    {OpKind::kSub, kNumbers, Arithmetic<xnn_binary_subtract, std::minus<>>},
    {OpKind::kWhere, kAllTypes, Where},
};

}  // namespace
}  // namespace epforge::xnnpack
