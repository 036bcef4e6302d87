// Reductions, global pools, ArgMax and ArgMin.

#include "import/registry.h"

namespace epforge {
namespace {

bool DropsAxes(const Builder& b) { return !b.node().Int("keepdims", 1); }

void ImportReduce(Builder& b) {
  const Reduction form{DropsAxes(b), b.node().Int("noop_with_empty_axes", 0) ? INT64_MAX : 0};
  b.SetOutput(b.Emit(b.kind(), {b.Input(0)}, form, {b.Parameter(1, "axes")}));
}

void ImportGlobalPool(Builder& b) {
  b.SetOutput(b.Emit(b.kind(), {b.Input(0)}, Reduction{/*drops_axes=*/false, /*first_axis=*/2}));
}

void ImportArgExtreme(Builder& b) {
  if (b.node().Int("select_last_index", 0)) {
    Refuse(Cause::kAttribute, "select_last_index is not implemented");
  }
  const ValueId axes = b.Ints({b.node().Int("axis", 0)});
  b.SetOutput(b.EmitAs(DataType::kInt64, b.kind(), {b.Input(0)}, Reduction{DropsAxes(b)}, {axes}));
}

constexpr Importer kImporters[] = {
    {"ArgMax", OpKind::kArgMax, ImportArgExtreme},
    {"ArgMin", OpKind::kArgMin, ImportArgExtreme},
    {"GlobalAveragePool", OpKind::kReduceMean, ImportGlobalPool},
    {"GlobalMaxPool", OpKind::kReduceMax, ImportGlobalPool},
    {"ReduceMax", OpKind::kReduceMax, ImportReduce},
    {"ReduceMean", OpKind::kReduceMean, ImportReduce},
    {"ReduceMin", OpKind::kReduceMin, ImportReduce},
    {"ReduceSum", OpKind::kReduceSum, ImportReduce},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
