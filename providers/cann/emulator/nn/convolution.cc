#include <algorithm>
#include <array>

#include "aclnnop/aclnn_convolution.h"
#include "nn/cube.h"
#include "nn/weight_formats.h"

namespace cann_emulator {
namespace {

// One spatial axis. A window slides over the `image`, which is the output when transposed, and
// stops at `positions` places.
struct Slide {
  int64_t image = 1;
  int64_t positions = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t pad = 0;
  int64_t dilation = 1;

  // Where in the image a tap of the window falls. It may be in the padding.
  int64_t Source(int64_t position, int64_t tap) const {
    return position * stride + tap * dilation - pad;
  }
  bool Contains(int64_t source) const { return source >= 0 && source < image; }
};

// Fewer than three spatial axes are filled up with trivial ones in front.
struct Convolution {
  std::array<Slide, 3> axes;
  int64_t groups;
  bool is_transposed;
  Precision precision;

  int64_t Total(int64_t Slide::* field) const {
    return axes[0].*field * axes[1].*field * axes[2].*field;
  }
};

// How many elements of the unfolded image exist at a time.
constexpr int64_t kUnfoldedElements = 1 << 19;

// Calls visit(index in the unfolded matrix, index in the image) for all that is not padding. The
// matrix has a row for each channel and tap, and a column for each position in `lines` lines.
template <typename Visit>
void ForEachTap(const Convolution& conv, int64_t channels, int64_t first_line, int64_t lines,
                Visit visit) {
  const Slide depth = conv.axes[0];
  const Slide height = conv.axes[1];
  const Slide width = conv.axes[2];
  const int64_t taps = conv.Total(&Slide::kernel);
  for (int64_t row = 0; row < channels * taps; ++row) {
    const int64_t tap_x = row % width.kernel;
    const int64_t tap_y = row / width.kernel % height.kernel;
    const int64_t tap_z = row % taps / (width.kernel * height.kernel);
    for (int64_t line = 0; line < lines; ++line) {
      const int64_t z = depth.Source((first_line + line) / height.positions, tap_z);
      const int64_t y = height.Source((first_line + line) % height.positions, tap_y);
      if (!depth.Contains(z) || !height.Contains(y)) continue;
      const int64_t in_matrix = (row * lines + line) * width.positions;
      const int64_t in_image = ((row / taps * depth.image + z) * height.image + y) * width.image;
      for (int64_t position = 0; position < width.positions; ++position) {
        const int64_t x = width.Source(position, tap_x);
        if (width.Contains(x)) visit(in_matrix + position, in_image + x);
      }
    }
  }
}

// Adds one group of one sample to `y`.
void ConvolveGroup(const Convolution& conv, int64_t inputs, int64_t outputs, const float* x,
                   const float* weight, float* y) {
  const int64_t image_channels = conv.is_transposed ? outputs : inputs;
  const int64_t rows = image_channels * conv.Total(&Slide::kernel);
  const int64_t positions = conv.Total(&Slide::positions);
  const int64_t line_length = conv.axes[2].positions;
  const int64_t all_lines = positions / line_length;
  const int64_t most_lines = std::max<int64_t>(kUnfoldedElements / (rows * line_length), 1);

  std::vector<float> unfolded;
  for (int64_t line = 0; line < all_lines; line += most_lines) {
    const int64_t lines = std::min(most_lines, all_lines - line);
    const int64_t columns = lines * line_length;
    unfolded.assign(rows * columns, 0);
    float* matrix = unfolded.data();
    if (conv.is_transposed) {
      AddProduct(rows, columns, inputs, {weight, 1, rows}, {x + line * line_length, positions, 1},
                 matrix, columns);
      ForEachTap(conv, outputs, line, lines,
                 [=](int64_t in_matrix, int64_t in_image) { y[in_image] += matrix[in_matrix]; });
    } else {
      ForEachTap(conv, inputs, line, lines,
                 [=](int64_t in_matrix, int64_t in_image) { matrix[in_matrix] = x[in_image]; });
      AddProduct(outputs, columns, rows, {weight, rows, 1}, {matrix, columns, 1},
                 y + line * line_length, positions);
    }
  }
}

void Convolve(const Convolution& conv, const Tensor& x, const Tensor& w,
              const std::vector<float>& bias, const Tensor& y) {
  std::vector<float> input = Read<float>(x);
  std::vector<float> weight = Read<float>(w);
  RoundOperand(conv.precision, input);
  RoundOperand(conv.precision, weight);

  const int64_t input_plane = Product(x.shape, 2);
  const int64_t output_plane = Product(y.shape, 2);
  std::vector<float> result(y.size());
  for (int64_t plane = 0; !bias.empty() && plane < y.shape[0] * y.shape[1]; ++plane) {
    std::fill_n(&result[plane * output_plane], output_plane, bias[plane % y.shape[1]]);
  }
  const int64_t inputs = x.shape[1] / conv.groups;
  const int64_t outputs = y.shape[1] / conv.groups;
  for (int64_t i = 0; i < x.shape[0] * conv.groups; ++i) {
    ConvolveGroup(conv, inputs, outputs, &input[i * inputs * input_plane],
                  &weight[i % conv.groups * (w.size() / conv.groups)],
                  &result[i * outputs * output_plane]);
  }
  WriteResult(conv.precision, result, y);
}

void CheckChannels(const Tensor& x, const Tensor& w, int64_t groups, bool is_transposed) {
  for (const Tensor* tensor : {&x, &w}) {
    RequireNotNd(*tensor);
    Require(*std::max_element(tensor->shape.begin(), tensor->shape.end()) <= 1'000'000,
            "a dimension is over 1000000");
  }
  Require(Product(x.shape, 1) != 0 && w.size() != 0, "only the batch can be empty");
  Require(groups >= 1 && groups <= 65535, "groups is not 1 to 65535");
  Require(
      w.shape[0] % groups == 0 && x.shape[1] == (is_transposed ? w.shape[0] : w.shape[1] * groups),
      "the channels of input and weight do not agree with groups");
}

// The rows that 16 outputs need must fit a buffer of 512 kB, at 32 bytes for each pixel.
void CheckTransposedRows(const Convolution& conv, const Tensor& x) {
  const Slide& height = conv.axes[1];
  const Slide& width = conv.axes[2];
  if (!conv.is_transposed || x.rank() != 4 || conv.groups > 1) return;
  if (height.positions == 1 && height.kernel == 1) return;
  const int64_t rows = height.Source(16 / width.image + 1, height.kernel - 1) + height.pad + 1;
  Require(std::min(rows, height.positions) * width.positions < 16384,
          "the input of a transposed convolution is too wide");
}

void CheckChipLimits(const Convolution& conv, const Tensor& x, Chip chip) {
  const bool is_3d = x.rank() == 5;
  for (const Slide& axis : {conv.axes[1], conv.axes[2]}) {
    if (is_3d || !conv.is_transposed) Require(axis.pad <= 255, "a pad is over 255");
    if (is_3d || conv.is_transposed) Require(axis.dilation <= 255, "a dilation is over 255");
    if (conv.is_transposed) Require(axis.kernel <= 255, "the kernel is over 255");
    if (conv.is_transposed) {
      const int64_t margin = (axis.kernel - 1) * axis.dilation - axis.pad;
      Require(margin <= 255, "(kernel - 1) * dilation - pad is over 255");
      Require(!is_3d || margin >= 0, "(kernel - 1) * dilation - pad is negative");
    }
    if (is_3d) Require(axis.kernel <= 511, "the kernel is over 511");
    if (is_3d) Require(axis.stride <= 63, "a stride is over 63");
    if ((conv.is_transposed ? axis.positions : axis.image) > chip.most_image_extent) {
      Violate(kInvalidArgument, "on this chip the input cannot be over %d",
              static_cast<int>(chip.most_image_extent));
    }
  }
  if (chip.IsIn(kA2AndA3)) return CheckTransposedRows(conv, x);
  for (const Slide& axis : conv.axes) Require(axis.kernel <= 255, "the kernel is over 255");
  Require(!is_3d || (x.type == ACL_FLOAT16 && !conv.is_transposed),
          "on this chip a 3-D convolution must be forward and float16");
  Require((conv.is_transposed ? chip.transposed_axes : chip.convolution_axes).Has(x.rank() - 2),
          "this chip has no such convolution");
}

// Fills in the lengths of `axis`, and returns the output's.
int64_t SizeAxis(Slide& axis, int64_t input, bool is_transposed, int64_t output_pad) {
  Require(axis.stride > 0 && axis.dilation > 0, "strides and dilations must be positive");
  Require(axis.pad >= 0, "a pad is negative");
  const int64_t reach = (axis.kernel - 1) * axis.dilation + 1;
  if (is_transposed) {
    Require(output_pad >= 0 && output_pad < std::max(axis.stride, axis.dilation),
            "outputPadding must be below the stride or the dilation");
    axis.positions = input;
    axis.image = (input - 1) * axis.stride + reach - 2 * axis.pad + output_pad;
    Require(axis.image > 0, "the pads leave no output");
    return axis.image;
  }
  Require(input + 2 * axis.pad >= reach, "the kernel is larger than the padded input");
  axis.image = input;
  axis.positions = (input + 2 * axis.pad - reach) / axis.stride + 1;
  return axis.positions;
}

}  // namespace

extern "C" aclnnStatus aclnnConvolutionGetWorkspaceSize(
    const aclTensor* input, const aclTensor* weight, const aclTensor* bias,
    const aclIntArray* stride, const aclIntArray* padding, const aclIntArray* dilation,
    bool transposed, const aclIntArray* output_padding, int64_t groups, aclTensor* output,
    int8_t cube_math_type, uint64_t* size, aclOpExecutor** executor) {
  const Arguments arguments{input,      weight,         bias,   stride, padding,       dilation,
                            transposed, output_padding, groups, output, cube_math_type};
  return Prepare(__func__, arguments, size, executor, [&](Plan& plan) {
    const Tensor x = plan.Input(input, "input", kFloats, {3, 5});
    const Weight filters =
        FilterInput(plan, weight, Only(x.type) | Only(ACL_FLOAT16), x.rank(), groups, transposed);
    const Tensor w = filters.tensor;
    Require(w.type == x.type || (x.rank() == 4 && !transposed && !plan.chip.convolves_float),
            "only here may a float input have a float16 weight");
    CheckChannels(x, w, groups, transposed);

    const size_t spatial = x.shape.size() - 2;
    const Shape strides = plan.Integers(stride, "stride");
    const Shape pads = plan.Integers(padding, "padding");
    const Shape dilations = plan.Integers(dilation, "dilation");
    const Shape output_pads = plan.Integers(output_padding, "outputPadding");
    Require(strides.size() == spatial && pads.size() == spatial && dilations.size() == spatial &&
                (!transposed || output_pads.size() == spatial),
            "strides, pads and dilations need one value for each spatial axis");

    Convolution conv{
        {}, groups, transposed, CubePrecision(plan.chip.convolves_float, x.type, cube_math_type)};
    Shape shape{x.shape[0], transposed ? w.shape[1] * groups : w.shape[0]};
    for (size_t i = 0; i < spatial; ++i) {
      Slide& axis = conv.axes[conv.axes.size() - spatial + i];
      axis = {0, 0, w.shape[2 + i], strides[i], pads[i], dilations[i]};
      shape.push_back(SizeAxis(axis, x.shape[2 + i], transposed, transposed ? output_pads[i] : 0));
    }
    CheckChipLimits(conv, x, plan.chip);
    const bool has_bias = bias != nullptr;
    const Tensor b = has_bias ? plan.InputShaped(bias, "bias", Only(w.type), {shape[1]}) : Tensor{};
    const Tensor y = plan.OutputLike(output, x, shape);
    if (TheSettings().refuses_fp32_convolution && x.type == ACL_FLOAT &&
        cube_math_type == kKeepType) {
      Decline(kInvalidArgument, "float is not supported with cubeMathType 0");
    }
    if (w.type != x.type) RequireShortcuts("a float16 weight for a float input");
    if (x.rank() == 5 && x.shape[2] == 1 && Product(w.shape, 2) == 1) {
      RequireShortcuts("a pointwise convolution over three axes");
    }
    plan.kernel = [=](const Operands& at) {
      std::vector<uint16_t> plain;
      Convolve(conv, at(x), filters.At(at, plain),
               has_bias ? Read<float>(at(b)) : std::vector<float>(), at(y));
    };
  });
}
DEFINE_LAUNCH(Convolution)

}  // namespace cann_emulator
