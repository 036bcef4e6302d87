// A test double of NVIDIA's driver, cuDNN and cuBLASLt that computes on the CPU. It is no GPU, and
// is never shipped. It holds its caller to the rules in NVIDIA's headers and manuals.
#pragma once

#include <cuda.h>
#include <cuda_fp16.h>

#include <cstring>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace gpu_double {

using Work = std::function<void()>;

// Thrown for a broken rule. `Call` records it, and returns an error.
struct Violation {
  std::string rule;
};
// Thrown for a failure that is no fault of the caller's.
struct Status {
  int code;
};

inline void Require(bool condition, const char* rule) {
  if (!condition) throw Violation{rule};
}

// The value of CUDA_DOUBLE_<name>.
int Setting(const std::string& name, int otherwise);
void Count(const std::string& name);

// Counts the call, and fails it with the code in CUDA_DOUBLE_<name> if that is set. A negative
// code crashes. One call runs at a time.
int Guard(const char* name, int violation_code, const Work& body);

// A library starts with its first handle, and at exit it ends before whatever was made earlier.
// A call after that aborts.
void StartLibrary();

void RequireContext();
// For calls that allocate or wait, which a thread may not make while it captures.
void RequireNoCapture();
void RequireDeviceMemory(const void* data, size_t bytes, size_t alignment);

// Work runs only when its stream is synchronised, so a missing wait gives wrong numbers.
void Enqueue(CUstream stream, Work work);
// The same for a kernel. It is counted under its `label` and as one of the "launches". Between two
// events it computes nothing, and takes the microseconds in CUDA_DOUBLE_COST_<label>, or else 10.
void Launch(CUstream stream, const std::string& label, Work work);

// What CUDA_DOUBLE_WRONG_<label> plants in a library's call.
enum Fault { kNoFault, kLastIsOff, kRoundsOperands, kLeavesLastOut };
Fault FaultOf(const std::string& label);
// Stores an element of a result, as the fault has it.
struct Reals;
void SetResult(const Reals& to, int64_t position, double value, Fault fault, bool is_last);
// The libraries' own. CUDA_DOUBLE_RELU_KEEPS_NAN sets the flag.
double Relu(double x, bool keeps_nan);

// With CUDA_DOUBLE_TAIL set, tensors of many gigabytes take neither memory nor time: allocations
// are sparse, and a call computes only that many of its last elements. This gives the first of
// `count`.
int64_t TailStart(int64_t count);

// The host's build of a kernel. Null if there is none of that name.
struct Kernel;
const Kernel* FindKernel(const std::string& name);
const char* NameOf(const Kernel& kernel);
Work BindKernel(const Kernel& kernel, unsigned blocks, unsigned block_size, const void* arguments);

// Floats of either width in device memory.
struct Reals {
  const void* data;
  bool half;
  // Whether reading rounds to ten bits, as tensor cores do with TF32.
  bool tf32 = false;

  size_t width() const { return half ? 2 : 4; }
  float operator[](int64_t i) const {
    if (half) return static_cast<const __half*>(data)[i];
    uint32_t bits;
    std::memcpy(&bits, static_cast<const float*>(data) + i, sizeof bits);
    if (tf32) bits = (bits + 0x1000) & ~0x1fff;
    float value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
  }
  void Set(int64_t i, float value) const {
    if (half) {
      static_cast<__half*>(const_cast<void*>(data))[i] = value;
    } else {
      static_cast<float*>(const_cast<void*>(data))[i] = value;
    }
  }
};

}  // namespace gpu_double
