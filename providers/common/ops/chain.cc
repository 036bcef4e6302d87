#include "ops/chain.h"

#include <algorithm>
#include <cmath>

#include "graph/names.h"
#include "ops/definition.h"

namespace epforge {
namespace {

Link LinkOf(const Op& op) {
  Link link{op.kind};
  if (op.inputs.size() > 1) link.right = 1;
  if (const auto* bounds = std::get_if<Bounds>(&op.attributes)) {
    link.first = bounds->low.value_or(-INFINITY);
    link.second = bounds->high.value_or(INFINITY);
  } else if (const auto* coefficients = std::get_if<Coefficients>(&op.attributes)) {
    link.first = coefficients->alpha;
    link.second = coefficients->scale;
  }
  return link;
}

}  // namespace

bool IsChainable(const Graph& graph, const Op& op) {
  const DataType type = graph.TypeOf(op.output);
  const auto is_alike = [&](ValueId id) { return graph.TypeOf(id) == type; };
  return Is(op, kElementwise) && op.kind != OpKind::kCast && op.kind != OpKind::kChain &&
         op.inputs.size() <= 2 && !op.quantized && !op.epilogue.Any() && kFloats.Has(type) &&
         std::all_of(op.inputs.begin(), op.inputs.end(), is_alike);
}

std::vector<Link> LinksOf(const Op& op) {
  if (op.kind != OpKind::kChain) return {LinkOf(op)};
  const Chaining& form = op.As<Chaining>();
  std::vector<Link> links;
  for (size_t i = 0, start = 0; i < form.left.size(); ++i) {
    const size_t end = form.kinds.find(' ', start);
    links.push_back({KindNamed(form.kinds.substr(start, end - start)).value(), form.left[i],
                     form.right.at(i), form.numbers.at(2 * i), form.numbers.at(2 * i + 1)});
    start = end + 1;
  }
  return links;
}

Chaining ChainingOf(const std::vector<Link>& links) {
  Chaining form;
  for (const Link& link : links) {
    form.kinds += Text(form.kinds.empty() ? "" : " ", Name(link.kind));
    form.left.push_back(link.left);
    form.right.push_back(link.right);
    form.numbers.insert(form.numbers.end(), {link.first, link.second});
  }
  return form;
}

}  // namespace epforge
