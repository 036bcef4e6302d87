#include <cpuinfo.h>

#include "simd/decoding.h"
#include "simd/kernels.h"

namespace epforge::xnnpack {

const VectorKernels& Vectors() {
#ifdef __x86_64__
  if (cpuinfo_has_x86_avx2() && cpuinfo_has_x86_fma3()) {
    const bool has_avx512 = cpuinfo_has_x86_avx512f() && cpuinfo_has_x86_avx512bw() &&
                            cpuinfo_has_x86_avx512dq() && cpuinfo_has_x86_avx512vl();
    return has_avx512 ? kAvx512Kernels : kAvx2Kernels;
  }
#endif
  return kBaselineKernels;
}

const DecodingKernels& Decoding() {
#ifdef __x86_64__
  if (&Vectors() == &kAvx2Kernels) return kAvx2Decoding;
  if (&Vectors() == &kAvx512Kernels) {
    return cpuinfo_has_x86_avx512vnni() ? kVnniDecoding : kAvx512Decoding;
  }
#elif defined(__aarch64__)
  if (cpuinfo_has_arm_neon_dot()) return kDotDecoding;
#endif
  return kBaselineDecoding;
}

}  // namespace epforge::xnnpack
