// STFT, as a product of the frames with the matrix of the discrete Fourier transform.

#include <cmath>

#include "import/extents.h"
#include "import/registry.h"

namespace epforge {
namespace {

enum { kSignal, kStep, kWindow, kLength };

// The matrix grows with the square of this.
constexpr int64_t kMaxFrameLength = 2048;

int64_t FrameLength(const Builder& b) {
  std::optional<Number> length;
  if (b.node().HasInput(kLength)) length = b.graph().ScalarOf(b.Input(kLength));
  if (!length && b.node().HasInput(kWindow) && b.graph().RankOf(b.Input(kWindow)) == 1) {
    length = b.graph().ShapeOf(b.Input(kWindow))[0];
  }
  if (length.value_or(0) < 1 || *length > kMaxFrameLength) {
    Refuse(Cause::kShape, "its frames need a fixed length of at most ", kMaxFrameLength);
  }
  return *length;
}

// A row for each of the `parts` of each sample, and a column for each part of each bin. With
// `remainder`, it holds what float has rounded away.
HostTensor FourierMatrix(int64_t length, int64_t parts, int64_t bins, bool remainder) {
  const auto stored = [&](double x) -> float { return remainder ? x - static_cast<float>(x) : x; };
  std::vector<std::pair<float, float>> turns;
  for (int64_t i = 0; i < length; ++i) {
    const double angle = 2 * M_PI * i / length;
    turns.emplace_back(stored(std::cos(angle)), stored(std::sin(angle)));
  }
  HostTensor matrix(DataType::kFloat, {length * parts, 2 * bins});
  auto* entry = static_cast<float*>(matrix.data());
  for (int64_t row = 0; row < length * parts; ++row) {
    const bool is_imaginary = row % parts == 1;
    for (int64_t bin = 0; bin < bins; ++bin) {
      const auto [cosine, sine] = turns[row / parts * bin % length];
      *entry++ = is_imaginary ? sine : cosine;
      *entry++ = is_imaginary ? cosine : -sine;
    }
  }
  return matrix;
}

void ImportStft(Builder& b) {
  const int64_t length = FrameLength(b);
  const std::optional<Number> step = b.graph().ScalarOf(b.Input(kStep));
  if (step.value_or(0) < 1) Refuse(Cause::kAttribute, "frame_step is not a positive constant");
  const bool has_parts = RequireRank(b, kSignal, 2, 3) == 3;
  const int64_t parts = has_parts ? b.graph().ShapeOf(b.Input(kSignal))[2] : 1;
  if (parts != 1 && parts != 2)
    Refuse(Cause::kShape, "it is not known whether the signal is complex");
  ValueId signal = b.Widened(b.Input(kSignal));
  if (b.graph().TypeOf(signal) != DataType::kFloat)
    Refuse(Cause::kType, "it is not supported for double");
  if (!has_parts) signal = Unsqueezed(b, signal, {2});

  const ValueId first = b.Scalar(DataType::kInt64, 0);
  const ValueId hop = b.Like(first, *step);
  const ValueId end = b.WithScalar(OpKind::kSub, Extent(b, signal, 1), length - 1);
  const ValueId starts = b.Emit(OpKind::kRange, {first, hop}, {}, {first, end, hop});
  const ValueId places = b.Add(Unsqueezed(b, starts, {1}), b.Ints(AxesFrom(0, length)));
  ValueId frames = Taken(b, signal, places, 1);
  if (b.node().HasInput(kWindow)) {
    frames = b.Mul(frames, Unsqueezed(b, b.Widened(b.Input(kWindow)), {1}));
  }
  const int64_t bins = b.node().Int("onesided", 1) ? length / 2 + 1 : length;
  const ValueId outer = b.ShapeOf(frames, {0, 2});
  const ValueId rows = b.Reshape(frames, List(b, {outer, b.Ints({length * parts})}));
  const auto product = [&](bool remainder) {
    const ValueId matrix = b.Constant(FourierMatrix(length, parts, bins, remainder));
    return b.Emit(OpKind::kMatMul, {rows, matrix});
  };
  // One product often cancels to exactly 0 in a quiet bin. Speech models divide a bin's two parts
  // to find its phase, and would get NaN.
  const ValueId rounded = product(false);
  const ValueId spectra = b.Add(rounded, product(true));
  b.SetRounded(b.Reshape(spectra, List(b, {outer, b.Ints({bins, 2})})));
}

constexpr Importer kImporters[] = {
    {"STFT",
     OpKind::kMatMul,
     ImportStft,
     {OpKind::kRange, OpKind::kSub, OpKind::kAdd, OpKind::kMul, OpKind::kGather, OpKind::kConcat}},
};
const ImporterRegistration kRegistration(kImporters);

}  // namespace
}  // namespace epforge
