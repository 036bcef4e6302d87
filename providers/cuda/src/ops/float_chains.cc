#include "ops/float_chains.h"

#include <algorithm>

#include "ops/chain.h"

namespace epforge::cuda {
namespace {

const std::map<OpKind, Function>& FunctionsOfFloats() {
#define F(name)                        \
  {                                    \
    OpKind::k##name, Function::k##name \
  }
  // clang-format off
  static const std::map<OpKind, Function> kFunctions{
      F(Abs), F(Ceil), F(Clip), F(Cos), F(Elu), F(Erf), F(Exp),
      F(Floor), F(Gelu), F(GeluTanh), F(HardSwish), F(LeakyRelu), F(Log), F(Mish),
      F(Neg), F(Reciprocal), F(Relu), F(Round), F(Sigmoid), F(Sign), F(Silu),
      F(Sin), F(Softplus), F(Sqrt), F(Tan), F(Asin), F(Acos), F(Atan),
      F(Sinh), F(Cosh), F(Asinh), F(Acosh), F(Atanh), F(Tanh), F(Add),
      F(Div), F(Fmod), F(Max), F(Min), F(Mul), F(Pow), F(Sub),
  };
  // clang-format on
#undef F
  return kFunctions;
}

// The inputs that the kernel reads from memory. It is given the other ones as numbers.
std::vector<int64_t> OperandsOf(const Graph& graph, const Op& op) {
  std::vector<int64_t> operands{0};
  for (size_t i = 1; i < op.inputs.size(); ++i) {
    if (!graph.ScalarOf(op.inputs[i])) operands.push_back(i);
  }
  return operands;
}

ChainLink Described(const Launcher& l, const Link& link, const std::vector<int64_t>& operands) {
  const bool is_reversed = link.left != kPreviousResult;
  ChainLink described{FunctionsOfFloats().at(link.kind),
                      link.right != kNoOperand,
                      kOwnResult,
                      is_reversed,
                      link.first,
                      link.second};
  const int64_t other = is_reversed ? link.left : link.right;
  if (other < 0) return described;
  const auto found = std::find(operands.begin(), operands.end(), other);
  described.other = found == operands.end() ? kOwnNumber : found - operands.begin();
  if (found == operands.end()) described.first = *l.operation.graph.ScalarOf(l.op.inputs[other]);
  return described;
}

}  // namespace

void CheckChain(const Graph& graph, const Op& op) {
  const std::vector<Link> links = LinksOf(op);
  const auto is_known = [](const Link& link) { return FunctionsOfFloats().count(link.kind) > 0; };
  if (links.size() > kChainLinks || OperandsOf(graph, op).size() > kChainOperands ||
      !std::all_of(links.begin(), links.end(), is_known)) {
    Refuse(Cause::kOperator, "the kernel has no room for these operations");
  }
}

void LaunchChain(Launcher& l) {
  const Tensor y = l.Out();
  const std::vector<int64_t> operands = OperandsOf(l.operation.graph, l.op);
  std::vector<View> views(kChainOperands, View::Broadcasting({}, y.shape));
  Place places[kChainOperands];
  for (size_t k = 0; k < operands.size(); ++k) {
    const Tensor x = l.In(operands[k]);
    places[k] = x.data;
    if (x.Count() > 1) views[k] = View::Broadcasting(x.shape, y.shape);
  }
  Coalesce(views);
  // An operand that steps along the last axis has all of it, so its other strides are whole packs.
  const Pack pack = Pack::For(y.type, views[0].shape.back());
  Chain chain{};
  for (int k = 0; k < kChainOperands; ++k) {
    chain.is_spread[k] = views[k].strides.back() == 0;
    views[k].shape.back() /= pack.lanes;
    views[k].strides.back() *= pack.lanes;
  }
  chain.walk = WalkOf<kChainOperands>(std::move(views));
  for (const Link& link : LinksOf(l.op)) chain.links[chain.length++] = Described(l, link, operands);
  l.RunThreads("Chain", pack.Suffix(), chain.walk.count, chain,
               [places, to = y.data](Chain& bound, const Addresses& at) {
                 for (int k = 0; k < kChainOperands; ++k) bound.x[k] = at(places[k]);
                 bound.y = at(to);
               });
}

}  // namespace epforge::cuda
