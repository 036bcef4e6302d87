// Without an instruction for dot products, x86 multiplies bytes fastest if no two neighbouring
// weights are large. In a matrix with one scale few are, and those are multiplied apart.
#pragma once

#include "compiled/archive.h"
#include "layers/weights.h"

namespace epforge::xnnpack {

struct Outlier {
  uint32_t depth;
  uint32_t column;
  // With its scale.
  float weight;
};

// `integers` are the matrix's. If it takes any out, `integers` then points to a copy in `storage`,
// which has zeros in their places.
std::vector<Outlier> TakeOutliers(const LayerWeights& weights, const void*& integers,
                                  Bytes& storage);

std::vector<Outlier> RestoreOutliers(const LayerWeights& weights, ArchiveReader& archive);

}  // namespace epforge::xnnpack
