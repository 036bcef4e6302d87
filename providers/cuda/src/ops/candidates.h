// The ways in which an operation can be computed.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace epforge::cuda {

enum class Way {
  // Our kernel with a thread for each element of the output.
  kDirect,
  kTiles,
  // Our attention for a few queries.
  kParts,
  // One call adds the bias and the residual. The second also takes a Relu.
  kCudnnFused,
  kCudnnRelu,
  // cuDNN's algorithms that compute each output from its own window, unlike Winograd's and the FFT.
  kCudnn,
  kCudnnImplicit,
  kCudnnExplicit,
  // The bias is in cuBLASLt's epilogue, or there with a Relu, or in the output before the call.
  kCublas,
  kCublasRelu,
  kCublasAdding,
};

enum class Role {
  // The fixed rules take the first of these that works, and tuning times them all.
  kUsual,
  // Only the fixed rules take it, since timing it would take long or tell nothing.
  kFallback,
  // Only tuning takes it, after checking its result.
  kContender,
};

struct Candidate {
  Way way = Way::kDirect;
  Role role = Role::kUsual;
  // The place among cuBLASLt's suggestions, from 1, or the side of a convolution's tiles.
  int number = 0;

  // Options, profiles and compiled models have it, so it must not change.
  std::string Name() const;
};

// In the order of the fixed rules.
using Candidates = std::vector<Candidate>;

// A thread that adds more terms than this one after another is less exact than the libraries.
inline constexpr int64_t kMaxPlainSum = 4096;

// Whether any operation has a candidate of that name.
bool IsCandidateName(const std::string& name);

// Our direct kernels do not tile their sums, so they cannot win with many `terms` in all.
Candidate DirectFor(double terms);
// cuBLASLt's best suggestion has the role `first`, and its others are contenders.
void AddCublas(Candidates& candidates, Role first, bool takes_relu);
// For sums of `depth` terms.
void AddConvolutionTiles(Candidates& candidates, int64_t depth);

}  // namespace epforge::cuda
