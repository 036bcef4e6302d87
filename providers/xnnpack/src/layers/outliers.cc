#include "layers/outliers.h"

#include <cstdlib>

#include "compiled/coding.h"
#include "x86/microkernels.h"

namespace epforge::xnnpack {

std::vector<Outlier> TakeOutliers(const LayerWeights& weights, const void*& integers,
                                  Bytes& storage) {
  // One costs about as much as this many weights gain.
  constexpr size_t kWeightsPerOutlier = 1024;
  // Twice 255 * 64 is the most that fits an int16.
  constexpr int kLargestPair = 128;
  if (!x86::HasSlowIntegers()) return {};
  const size_t depth = weights.Depth();
  const size_t columns = weights.outputs();
  const std::vector<float> scales = weights.Scales();
  const auto* given = static_cast<const int8_t*>(integers);
  const auto place = [&](size_t k, size_t column) {
    return weights.transposed() ? k * columns + column : column * depth + k;
  };
  std::vector<Outlier> outliers;
  for (uint32_t k = 0; k + 1 < depth; k += 2) {
    for (uint32_t column = 0; column < columns; ++column) {
      const int first = given[place(k, column)];
      if (std::abs(first) + std::abs(given[place(k + 1, column)]) <= kLargestPair) continue;
      outliers.push_back({k, column, first * scales[column]});
    }
    if (outliers.size() > depth * columns / kWeightsPerOutlier) return {};
  }
  if (outliers.empty()) return {};
  if (integers != storage.data()) storage = Bytes(integers, depth * columns);
  for (const Outlier& outlier : outliers) storage.data()[place(outlier.depth, outlier.column)] = 0;
  integers = storage.data();
  return outliers;
}

std::vector<Outlier> RestoreOutliers(const LayerWeights& weights, ArchiveReader& archive) {
  std::string bytes = archive.TakeText("OUTL");
  std::vector<Outlier> outliers(bytes.size() / sizeof(Outlier));
  Decoder decoder(std::move(bytes));
  for (Outlier& outlier : outliers) {
    outlier = decoder.Plain<Outlier>();
    if (outlier.depth >= weights.Depth() || outlier.column >= weights.outputs()) {
      FailDamaged("a weight lies outside its matrix");
    }
  }
  decoder.Finish();
  return outliers;
}

}  // namespace epforge::xnnpack
