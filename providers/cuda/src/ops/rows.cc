// Reductions, Softmax, LayerNorm and RmsNorm.

#include <algorithm>

#include "ops/launcher.h"

namespace epforge::cuda {
namespace {

constexpr uint32_t kElementsPerThread = 4;
// Up to this length, most of a warp would idle.
constexpr uint32_t kShortRow = 8;
// So many rows keep a GPU busy with a thread for each.
constexpr uint32_t kManyRows = 16384;

// `axes` ascend.
Rows RowsOf(const Shape& shape, const Shape& axes) {
  const Shape strides = ContiguousStrides(shape);
  View across{{1}, {1}};
  View along = across;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    View& view = std::binary_search(axes.begin(), axes.end(), axis) ? along : across;
    view.shape.push_back(shape[axis]);
    view.strides.push_back(strides[axis]);
  }
  Rows rows{WalkOf<1>({across}), WalkOf<1>({along}), false};
  // Neighbouring threads should read neighbouring elements.
  const bool side_by_side = rows.across.strides[rows.across.rank - 1][0] == 1;
  rows.thread_for_each = rows.along.count <= kShortRow || rows.across.count > kMaxBlocks ||
                         (side_by_side && rows.across.count >= kManyRows);
  return rows;
}

template <class Arguments, class Bind>
void RunRows(Launcher& l, const char* name, Pack pack, const Arguments& arguments, Bind bind) {
  const Rows& rows = arguments.rows;
  if (rows.thread_for_each) {
    return l.RunThreads(name, pack.Suffix(), rows.across.count, arguments, bind);
  }
  const int64_t warps =
      PartsFor(rows.along.count, kWarp * PartsFor(kElementsPerThread, pack.lanes));
  l.RunBlocks(name, pack.Suffix(), rows.across.count, std::min<int64_t>(warps * kWarp, kMaxBlock),
              arguments, bind);
}

Shape AxesOf(const Op& op) {
  const auto* single = std::get_if<Axis>(&op.attributes);
  return single ? Shape{single->axis} : op.As<Axes>().axes;
}

void LaunchReduce(Launcher& l, Function function) {
  ReduceInto(l, function, l.In(0), AxesOf(l.op), l.Out().data);
}

void LaunchSoftmax(Launcher& l, Function function) {
  const Tensor x = l.In(0);
  Shape shape = AroundAxis(x.shape, l.op.As<Axis>().axis);
  const Pack pack = shape[2] == 1 ? Pack::For(x.type, shape[1]) : Pack{x.type};
  shape[1] /= pack.lanes;
  RunRows(l, "Softmax", pack, Softmax{RowsOf(shape, {1}), function}, Mapping(x.data, l.Out().data));
}

void Normalize(Launcher& l, const Summing& form) {
  const Tensor x = l.In(0);
  const int64_t length = ElementCount(x.shape, form.axis, x.shape.size());
  const Pack pack = Pack::For(x.type, length);
  LayerNorm norm{RowsOf({x.Count() / length, length / pack.lanes}, {1}), form.epsilon};
  Place addends[2];
  for (int i = 0; i < form.addends; ++i) {
    addends[i] = l.In(1 + i).data;
    norm.addends[i].is_row = l.In(1 + i).Count() != x.Count();
  }
  RunRows(l, "LayerNorm", pack, norm,
          [addends, map = Mapping(x.data, l.Out().data), scale = l.In(form.addends + 1).data,
           bias = l.In(form.addends + 2).data,
           sum = l.Out(1).data](LayerNorm& bound, const Addresses& at) {
            map(bound, at);
            for (int i = 0; i < 2; ++i) bound.addends[i].data = at(addends[i]);
            bound.scale = at(scale);
            bound.bias = at(bias);
            bound.sum = at(sum);
          });
}

void LaunchLayerNorm(Launcher& l) {
  const auto [axis, epsilon] = l.op.As<Normalization>();
  Normalize(l, {axis, epsilon, /*addends=*/0});
}

void LaunchSumNorm(Launcher& l) { Normalize(l, l.op.As<Summing>()); }

void LaunchRmsNorm(Launcher& l) {
  const Tensor x = l.In(0);
  const Pack pack = Pack::For(x.type, x.shape.back());
  const Shape shape{x.Count() / x.shape.back(), x.shape.back() / pack.lanes};
  RunRows(l, "RmsNorm", pack, RmsNorm{RowsOf(shape, {1}), l.op.As<Normalization>().epsilon},
          [map = Mapping(x.data, l.Out().data), scale = l.In(1).data, addend = l.In(2).data,
           sum = l.Out(1).data](RmsNorm& bound, const Addresses& at) {
            map(bound, at);
            bound.scale = at(scale);
            bound.addend = at(addend);
            bound.sum = at(sum);
          });
}

const KernelRegistration kRegistration{
    EPFORGE_CUDA_KERNEL(ArgMax, LaunchReduce, kNumbers),
    EPFORGE_CUDA_KERNEL(ArgMin, LaunchReduce, kNumbers),
    EPFORGE_CUDA_KERNEL(ReduceMax, LaunchReduce, kNumbers, DataType::kBool),
    EPFORGE_CUDA_KERNEL(ReduceMean, LaunchReduce, kFloats),
    EPFORGE_CUDA_KERNEL(ReduceMin, LaunchReduce, kNumbers, DataType::kBool),
    EPFORGE_CUDA_KERNEL(ReduceSum, LaunchReduce, kFloats, kIndices),
    EPFORGE_CUDA_KERNEL(LogSoftmax, LaunchSoftmax, kFloats),
    EPFORGE_CUDA_KERNEL(Softmax, LaunchSoftmax, kFloats),
    {OpKind::kLayerNorm, kFloats, LaunchLayerNorm},
    {OpKind::kRmsNorm, kFloats, LaunchRmsNorm},
    {OpKind::kSumNorm, kFloats, LaunchSumNorm},
};

}  // namespace

Masks MasksOf(const Launcher& l, const Shape& scores) {
  const Attending& form = l.op.As<Attending>();
  const Tensor bias = form.has_bias ? l.In(3) : Tensor{};
  const Tensor mask = form.has_mask ? l.In(l.op.inputs.size() - 1) : Tensor{};
  std::vector<View> starts{View::Broadcasting(bias.shape, scores),
                           View::Broadcasting(mask.shape, scores)};
  const int64_t steps[] = {starts[0].strides.back(), starts[1].strides.back()};
  for (View& view : starts) view.shape.back() = 1;
  const Masking masking{WalkOf<2>(starts),     steps[0],       steps[1],       form.fill,
                        form.hides_where_true, form.adds_last, form.zeroes_nan};
  return {masking, bias.data, mask.data};
}

void WeighScores(Launcher& l, const Tensor& scores, const Tensor& weights) {
  const int64_t keys = scores.shape.back();
  const Weigh weigh{RowsOf({scores.Count() / keys, keys}, {1}), {}};
  RunRows(l, "Weigh", {weights.type}, weigh,
          [masks = MasksOf(l, scores.shape), map = Mapping(scores.data, weights.data)](
              Weigh& bound, const Addresses& at) {
            bound.masking = masks.Bound(at);
            map(bound, at);
          });
}

void ReduceInto(Launcher& l, Function function, const Tensor& from, const Shape& axes, Place to) {
  RunRows(l, "Reduce", {from.type}, Reduce{RowsOf(from.shape, axes), function},
          Mapping(from.data, to));
}

}  // namespace epforge::cuda
