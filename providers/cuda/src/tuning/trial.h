// An operation on data of its own. A run's data would not do: it may be all zeros, and has no NaN.
#pragma once

#include "ops/launcher.h"

namespace epforge::cuda {

class Trial {
 public:
  // With `kNan`, the first input is NaN throughout.
  enum class Data { kNumbers, kNan };

  // Fails if `memory` has no room.
  Trial(const Operation& original, CudaStream& stream, Scratch& memory, const Workers& workers);
  Trial(const Trial&) = delete;
  // Waits for the stream.
  ~Trial();

  // Programs must be made for this copy, whose packed weights are the trial's too.
  const Operation& operation() const { return operation_; }

  // The milliseconds of one run on the GPU. It stops at once if they are far beyond `to_beat`.
  // Nothing if a library turns the program down.
  std::optional<float> Time(const Program& program, float to_beat);
  // Whether the two give the same result, within the rounding that the session's precision has.
  bool Agree(const Program& program, const Program& reference, Data data);

 private:
  using Event = std::unique_ptr<CUevent_st, CUresult (*)(CUevent)>;

  Addresses AddressesFor(const Program& program);
  void FillInputs(Data data);
  void Fill(void* tensor, DataType type, int64_t count, float amplitude, uint32_t seed);
  // Writes to `output`, which first gets numbers that are no result.
  bool Compute(const Program& program, void* output, uint32_t seed);
  float Measure(const std::function<void()>& launches);

  Operation operation_;
  CudaStream& stream_;
  const Event start_;
  const Event end_;
  std::vector<void*> addresses_;
  const Step step_;
  void* result_ = nullptr;
  void* expected_ = nullptr;
  void* verdict_ = nullptr;
  std::optional<Data> filled_;
};

}  // namespace epforge::cuda
