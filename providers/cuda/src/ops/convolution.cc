// Convolutions, plain and transposed.

#include <algorithm>
#include <utility>

#include "ops/cudnn_calls.h"
#include "ops/filters.h"
#include "ops/matrix.h"
#include "ops/window.h"

namespace epforge::cuda {
namespace {

// Of a transposed convolution's products for all its taps: for several images at once, and for one.
constexpr int64_t kUsualShares = 1 << 23;
constexpr int64_t kMaxShares = 1 << 28;

Place ChannelsLastWeight(Launcher& l) {
  if (l.op.packed.count > 0) return PackedFilters(l.op);
  const Tensor weight = l.In(1);
  if (IsChannelsLastAlready(weight.shape)) return weight.data;
  return Materialized(l, weight, ChannelsLastView(weight.shape)).data;
}

// The terms of one output of a Conv, or the products of one input of a ConvTranspose.
int64_t DepthOf(const Launcher& l) { return l.In(1).Count() / l.In(1).shape[0]; }

// It has no matrix product for a library to speed up.
bool IsDepthwise(const Launcher& l) {
  const int64_t groups = l.op.As<Window>().groups;
  return groups > 1 && l.In(0).shape.back() == groups;
}

// Whether the windows lie within the input and do not overlap, as those of a 1x1 convolution.
bool HasPatches(const Launcher& l) {
  const Window& window = l.op.As<Window>();
  for (size_t i = 0; i < window.kernel.size(); ++i) {
    if (window.pads_begin[i] + window.pads_end[i] > 0 || window.Span(i) > window.strides[i]) {
      return false;
    }
  }
  return window.groups == 1;
}

Candidates ListConvolutions(const Launcher& l) {
  Candidates all;
  if (IsDepthwise(l)) all.push_back({Way::kDirect});
  if (HasAxesForCudnn(l)) {
    all.insert(all.end(), {{Way::kCudnnFused},
                           {Way::kCudnn},
                           {Way::kCudnnImplicit},
                           {Way::kCudnnExplicit, Role::kContender}});
    if (EndsInRelu(l.op)) all.push_back({Way::kCudnnRelu, Role::kContender});
  }
  if (IsDepthwise(l)) return all;
  if (HasPatches(l)) AddCublas(all, Role::kContender, EndsInRelu(l.op));
  AddConvolutionTiles(all, DepthOf(l));
  all.push_back(DirectFor(1.0 * DepthOf(l) * l.Out().Count()));
  return all;
}

Candidates ListTransposed(const Launcher& l) {
  Candidates all;
  if (IsDepthwise(l)) all.push_back({Way::kDirect});
  if (HasAxesForCudnn(l)) all.push_back({Way::kCudnn});
  if (IsDepthwise(l)) return all;
  AddCublas(all, Role::kUsual, /*takes_relu=*/false);
  all.push_back(DirectFor(1.0 * DepthOf(l) * l.In(0).Count()));
  return all;
}

auto Binding(Place x, Place weight, const Finishing& finish) {
  return [=](Convolve& bound, const Addresses& at) {
    bound.x = at(x);
    bound.weight = at(weight);
    bound.finish = finish.Bound(at);
  };
}

struct Convolution {
  explicit Convolution(Launcher& l)
      : x(l.In(0)),
        weight(ChannelsLastWeight(l)),
        groups(l.op.As<Window>().groups),
        finish(FinishOf(l, l.In(2).data)),
        arguments{{},
                  l.op.kind == OpKind::kConv ? Function::kConv : Function::kConvTranspose,
                  x.shape.back(),
                  x.shape.back() / groups,
                  DivisorOf(l.Out().shape.back() / groups)} {
    DescribeAxes(l, arguments.axes);
  }

  const Tensor x;
  const Place weight;
  const int64_t groups;
  const Finishing finish;
  Convolve arguments;
};

void ConvolveDirectly(Launcher& l, const Convolution& c) {
  const bool keeps_channels = IsDepthwise(l) && c.arguments.outputs_per_group.value == 1;
  const Pack pack =
      keeps_channels && DepthOf(l) <= kMaxPlainSum ? Pack::For(c.x.type, c.groups) : Pack{c.x.type};
  l.RunThreads("Convolve", pack.Suffix(), l.Out().Count() / pack.lanes, c.arguments,
               Binding(c.x.data, c.weight, c.finish));
}

void ConvolveByTiles(Launcher& l, const Convolution& c) {
  const Convolve& a = c.arguments;
  const int side = l.candidate.number;
  const int64_t pixels = l.Out().Count() / l.Out().shape.back();
  const int64_t across = PartsFor(a.outputs_per_group.value, side);
  const ConvolveTiles tiles{a,
                            side,
                            pixels,
                            DepthOf(l),
                            DivisorOf(across),
                            DivisorOf(c.groups),
                            DivisorOf(a.inputs_per_group),
                            DivisorOf(a.axes[2].kernel),
                            DivisorOf(a.axes[1].kernel)};
  l.RunBlocks("ConvolveTiles", Pack::For(c.x.type, a.inputs_per_group).Suffix(),
              PartsFor(pixels, side) * c.groups * across, kBlockSize, tiles,
              Binding(c.x.data, c.weight, c.finish));
}

// Each patch is a row of one product. Where the patches are not whole rows of `x`, they are copied.
void MultiplyPatches(Launcher& l, const Convolution& c) {
  const Window& window = l.op.As<Window>();
  const Shape steps = ContiguousStrides(c.x.shape);
  View patches{l.Out().shape, steps};
  patches.shape.pop_back();
  patches.strides.pop_back();
  for (size_t i = 0; i < window.kernel.size(); ++i) {
    patches.strides[i + 1] *= window.strides[i];
    patches.shape.push_back(window.kernel[i]);
    patches.strides.push_back(steps[i + 1] * window.dilations[i]);
  }
  patches.shape.push_back(c.x.shape.back());
  patches.strides.push_back(1);
  std::vector<View> joined{patches};
  Coalesce(joined);
  const Place rows = joined[0].strides == Shape{1} ? c.x.data : Materialized(l, c.x, patches).data;
  const int64_t outputs = l.Out().shape.back();
  const int64_t pixels = l.Out().Count() / outputs;
  RunProduct(l,
             {{rows, pixels, DepthOf(l)},
              {c.weight, outputs, DepthOf(l), 0, /*transposed=*/true},
              {l.Out().data, pixels, outputs}},
             l.In(2).data);
}

// One product gives each input pixel's share in each tap, and our kernel adds those up. The shares
// are float32, so that a float16 sum is rounded once.
void MultiplyAndSumTaps(Launcher& l, const Convolution& c) {
  const int64_t inputs = c.arguments.inputs_per_group;
  const int64_t batch = c.x.shape[0];
  const int64_t area = c.x.Count() / c.x.shape.back() / batch;
  const int64_t columns = DepthOf(l);
  if (area > kMaxShares / columns / c.groups) throw Unsuitable();
  const int64_t step = std::clamp<int64_t>(kUsualShares / (area * columns * c.groups), 1, batch);
  const Place shares = l.Temporary(DataType::kFloat, {c.groups, step * area, columns}).data;
  // The stream runs one part after another, so cuBLASLt's workspaces can all lie in one place.
  size_t& used = l.program.temporary_bytes;
  const size_t before = used;
  for (int64_t first = 0; first < batch; first += step) {
    const int64_t images = std::min(step, batch - first);
    const int64_t pixels = images * area;
    const Place x = c.x.At(first * area * c.x.shape.back());
    Product product{{x, pixels, inputs, inputs, /*transposed=*/false, c.x.shape.back()},
                    {c.weight, inputs, columns, inputs * columns},
                    {shares, pixels, columns, pixels * columns},
                    c.groups};
    product.is_in_float = true;
    const size_t most = std::exchange(used, before);
    MultiplyWithCublas(l, product);
    used = std::max(used, most);
    const int64_t outputs = l.Out().Count() / batch;
    const Finishing finish = c.finish.Part(images * outputs, BytesOf(c.x.type, first * outputs));
    l.RunThreads("SumTaps", Suffix(c.x.type), images * outputs, SumTaps{c.arguments, pixels},
                 Binding(shares, c.weight, finish));
  }
}

void LaunchConvolution(Launcher& l) {
  const Convolution c(l);
  switch (l.candidate.way) {
    case Way::kDirect:
      return ConvolveDirectly(l, c);
    case Way::kTiles:
      return ConvolveByTiles(l, c);
    case Way::kCublas:
    case Way::kCublasRelu:
      return MultiplyPatches(l, c);
    default:
      return ConvolveWithCudnn(l, c.arguments, c.weight, c.finish);
  }
}

void LaunchTransposed(Launcher& l) {
  const Convolution c(l);
  if (l.candidate.way == Way::kDirect) return ConvolveDirectly(l, c);
  if (l.candidate.way == Way::kCublas) return MultiplyAndSumTaps(l, c);
  ConvolveTransposedWithCudnn(l, c.arguments, c.weight, c.finish);
}

const KernelRegistration kRegistration{
    {OpKind::kConv, kFloats, LaunchConvolution, nullptr, ListConvolutions},
    {OpKind::kConvTranspose, kFloats, LaunchTransposed, nullptr, ListTransposed},
};

}  // namespace
}  // namespace epforge::cuda
