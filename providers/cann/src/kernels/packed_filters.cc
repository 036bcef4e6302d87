#include "kernels/packed_filters.h"

#include <algorithm>
#include <cmath>

#include "device/process.h"
#include "kernels/registry.h"
#include "kernels/scaling.h"

namespace epforge::cann {
namespace {

bool IsPlanar(const Graph& graph, const Op& op) {
  return op.kind == OpKind::kConv && graph.RankOf(op.inputs[1]) == 4;
}

bool HasCubeFormat(const Chip& chip) {
  return chip.limits().has_convolution_weight_format && HasOperator("TransConvolutionWeight");
}

// Only a float32 bias that is not scaled has to be converted.
bool ConvertsBias(const Graph& graph, const Op& op, const Chip& chip) {
  return op.inputs.size() > 2 && chip.ConvolutionMathFor(graph.TypeOf(op.output)) == kUseFloat16;
}

// Divides each filter by a power of four, as `ConvolveScaled` does, and returns the roots of those.
std::vector<float> ScaleFilters(std::vector<float>& weights, const Shape& filters) {
  const auto for_each_run = [&](const auto& visit) {
    for (int64_t run = 0; run < ElementCount(filters, 0, 3); ++run) {
      const int64_t filter = run / (filters[1] * filters[2]) * filters[2] + run % filters[2];
      for (int64_t tap = 0; tap < filters[3]; ++tap) visit(filter, weights[run * filters[3] + tap]);
    }
  };
  std::vector<double> sums(filters[0] * filters[2]);
  for_each_run([&](int64_t filter, float weight) { sums[filter] += std::fabs(weight); });
  std::vector<float> roots;
  for (double sum : sums)
    roots.push_back(std::ldexp(1.0f, ExponentFor(sum, kHighestFilterSum) / 2));
  for_each_run([&](int64_t filter, float& weight) {
    weight = weight / (static_cast<double>(roots[filter]) * roots[filter]);
  });
  return roots;
}

using Object = std::shared_ptr<aclTensor>;

Object ObjectFor(const Shape& shape, DataType type, void* data) {
  aclTensor* object = Acl().aclCreateTensor(shape.data(), shape.size(), AclType(type),
                                            ContiguousStrides(shape).data(), 0, ACL_FORMAT_NCHW,
                                            shape.data(), shape.size(), data);
  if (!object) Fail(DescribeNull("aclCreateTensor"));
  return {object, [](aclTensor* ended) {
            if (!CannotRelease()) Acl().aclDestroyTensor(ended);
          }};
}

// Device memory that is needed only while loading.
std::shared_ptr<void> Borrow(size_t bytes) {
  void* data = nullptr;
  CALL_ACL(aclrtMalloc, &data, kMemoryRules.Footprint(std::max<size_t>(bytes, 1)),
           ACL_MEM_MALLOC_HUGE_FIRST);
  return {data, Acl().aclrtFree};
}

// In float16 elements, or 0 if CANN refuses.
uint64_t SizeInCubeFormat(const Shape& shape, int64_t groups) {
  using Calculate = aclnnStatus(const aclIntArray*, bool, int64_t, aclDataType, uint64_t*);
  const auto calculate =
      reinterpret_cast<Calculate*>(FindFunction("aclnnCalculateConvolutionWeightSize"));
  const std::shared_ptr<aclIntArray> extents(Acl().aclCreateIntArray(shape.data(), shape.size()),
                                             Acl().aclDestroyIntArray);
  if (!extents) Fail(DescribeNull("aclCreateIntArray"));
  uint64_t count = 0;
  const bool is_known =
      calculate && calculate(extents.get(), false, groups, ACL_FLOAT16, &count) == ACL_SUCCESS;
  return is_known ? count : 0;
}

// Only CANN can describe a weight in its FRACTAL_Z format, by changing the object that it converts
// into. Null if it refuses.
Object ToCubeFormat(const void* content, DataType type, const Shape& shape, int64_t groups,
                    const Kernels::Keep& keep) {
  const std::vector<uint16_t> zeros(SizeInCubeFormat(shape, groups));
  if (zeros.empty()) return nullptr;
  const size_t bytes = BytesOf(type, ElementCount(shape));
  const std::shared_ptr<void> plain = Borrow(bytes);
  CALL_ACL(aclrtMemcpy, plain.get(), bytes, content, bytes, ACL_MEMCPY_HOST_TO_DEVICE);
  const Object source = ObjectFor(shape, type, plain.get());
  const Object target =
      ObjectFor(shape, DataType::kFloat16, keep(zeros.data(), zeros.size() * sizeof zeros[0]));
  aclrtStream created = nullptr;
  CALL_ACL(aclrtCreateStream, &created);
  const std::shared_ptr<void> stream(created, Acl().aclrtDestroyStream);

  const Operator& convert = ACLNN(TransConvolutionWeight);
  using Prepare = decltype(aclnnTransConvolutionWeightGetWorkspaceSize);
  uint64_t needed = 0;
  aclOpExecutor* executor = nullptr;
  if (reinterpret_cast<Prepare*>(convert.prepare)(source.get(), false, groups, target.get(),
                                                  &needed, &executor) != ACL_SUCCESS) {
    return nullptr;
  }
  const std::shared_ptr<void> workspace = Borrow(needed);
  CheckStatus("aclnnTransConvolutionWeight",
              convert.launch(workspace.get(), needed, executor, created));
  CALL_ACL(aclrtSynchronizeStream, created);
  return target;
}

}  // namespace

std::optional<Packing> PackingOfFilters(const Graph& graph, const Op& op, const Chip& chip) {
  const ValueId weight = op.inputs[1];
  const DataType type = graph.TypeOf(weight);
  const int64_t groups = op.As<Window>().groups;
  if (chip.limits().has_float32_convolution) return {};
  std::string form = Text(Name(op.kind), " filters in ", groups);
  if (chip.ConvolutionFeedingFor(type) == Feeding::kScaled) {
    const auto* first = static_cast<const float*>(graph.ContentOf(weight));
    const auto is_finite = [](float element) { return std::isfinite(element); };
    if (!std::all_of(first, first + graph.CountOf(weight), is_finite)) return {};
    return Packing{0, form};
  }
  if (!IsPlanar(graph, op) || (type == DataType::kFloat16 && !HasCubeFormat(chip))) return {};
  if (ConvertsBias(graph, op, chip)) {
    const void* bias = graph.ContentOf(op.inputs[2]);
    if (!bias) return {};
    form.append(static_cast<const char*>(bias), graph.BytesOf(op.inputs[2]));
  }
  return Packing{0, form};
}

int64_t PackFilters(const Graph& graph, const Op& op, Chip& chip, const Kernels::Keep& keep) {
  const Shape& shape = graph.ShapeOf(op.inputs[1]);
  const DataType type = graph.TypeOf(op.inputs[1]);
  const int64_t groups = op.As<Window>().groups;
  const void* content = graph.ContentOf(op.inputs[1]);
  PackedFilters packed;
  std::vector<float> scaled;
  if (chip.ConvolutionFeedingFor(type) == Feeding::kScaled) {
    KeepScalingConstants(chip, keep);
    const auto* first = static_cast<const float*>(content);
    scaled.assign(first, first + ElementCount(shape));
    const std::vector<float> roots = ScaleFilters(scaled, FiltersOf(op, shape));
    packed.roots = KeepFloats(keep, roots, {static_cast<int64_t>(roots.size())});
    content = scaled.data();
  }
  if (!IsPlanar(graph, op)) {
    packed.scaled = KeepFloats(keep, scaled, shape);
    return Remember(chip, std::move(packed));
  }
  if (HasCubeFormat(chip)) {
    packed.object = ToCubeFormat(content, type, shape, groups, keep);
    // The message of a refusal would be shown with a later failure.
    if (!packed.object) Acl().aclGetRecentErrMsg();
  }
  if (packed.object) {
    packed.converted = Tensor({}, DataType::kFloat16, shape);
    packed.converted->object = packed.object.get();
  } else if (type == DataType::kFloat) {
    packed.converted = KeepAsHalves(keep, static_cast<const float*>(content), shape);
  }
  if (ConvertsBias(graph, op, chip)) {
    const ValueId bias = op.inputs[2];
    packed.bias =
        KeepAsHalves(keep, static_cast<const float*>(graph.ContentOf(bias)), graph.ShapeOf(bias));
  }
  return Remember(chip, std::move(packed));
}

}  // namespace epforge::cann
