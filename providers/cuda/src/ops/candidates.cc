#include "ops/candidates.h"

#include <algorithm>

#include "graph/error.h"

namespace epforge::cuda {
namespace {

constexpr int kSuggestions = 4;
constexpr double kMostDirectTerms = 1 << 27;

constexpr const char* kWayNames[] = {
    "direct",         "tiles",          "parts",  "cudnn-fused", "cudnn-relu",   "cudnn",
    "cudnn-implicit", "cudnn-explicit", "cublas", "cublas-relu", "cublas-adding"};

}  // namespace

std::string Candidate::Name() const {
  const char* name = kWayNames[static_cast<size_t>(way)];
  return number > 0 ? Text(name, "-", number) : name;
}

bool IsCandidateName(const std::string& name) {
  Candidates all;
  for (size_t way = 0; way < std::size(kWayNames); ++way) {
    const Candidate plain{static_cast<Way>(way)};
    if (plain.way != Way::kCublas && plain.way != Way::kCublasRelu) all.push_back(plain);
  }
  AddCublas(all, Role::kUsual, /*takes_relu=*/true);
  AddConvolutionTiles(all, /*depth=*/1);
  return std::any_of(all.begin(), all.end(), [&](const auto& each) { return each.Name() == name; });
}

Candidate DirectFor(double terms) {
  return {Way::kDirect, terms <= kMostDirectTerms ? Role::kUsual : Role::kFallback};
}

void AddCublas(Candidates& candidates, Role first, bool takes_relu) {
  for (int place = 1; place <= kSuggestions; ++place) {
    candidates.push_back({Way::kCublas, place == 1 ? first : Role::kContender, place});
    if (takes_relu) candidates.push_back({Way::kCublasRelu, Role::kContender, place});
  }
}

void AddConvolutionTiles(Candidates& candidates, int64_t depth) {
  for (int side = 64, teams = 1; side >= 16; side /= 2, teams *= 4) {
    if (depth <= teams * kMaxPlainSum) candidates.push_back({Way::kTiles, Role::kContender, side});
  }
}

}  // namespace epforge::cuda
