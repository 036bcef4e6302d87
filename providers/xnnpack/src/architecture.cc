#include "architecture.h"

#include "graph/error.h"
#include "x86/microkernels.h"
#include "xnnpack/config.h"

namespace epforge::xnnpack {
namespace {

// Raise it with any change to the bytes that a layer saves, and with another XNNPACK, whose own
// panels may differ. Earlier compiled models are then refused, and not misread.
constexpr int kPackingRevision = 1;

// The columns of a panel, and the steps of the depth.
std::string PanelsOf(const xnn_gemm_config* config) {
  return Text(config->nr, "x", 1 << config->log2_kr, "x", 1 << config->log2_sr);
}

// Those of XNNPACK's microkernels that share a shape of panel may still want other offsets in it.
std::string IntegerKernels() {
#ifdef __x86_64__
  if (x86::Integers()) return x86::HasSlowIntegers() ? "x86-64 AVX2" : "x86-64 AVX-512 VNNI";
  const xnn_hardware_config& hardware = *xnn_init_hardware_config();
  if (XNN_ENABLE_AVX512AMX && hardware.use_x86_avx512amx) return "x86-64 AMX";
  if (hardware.use_x86_avx512vnni || hardware.use_x86_avxvnni) return "x86-64 AVX-VNNI";
  return "x86-64";
#else
  return "Arm64";
#endif
}

}  // namespace

std::string Architecture() {
  return Text(IntegerKernels(), " with panels of ", PanelsOf(xnn_init_f32_gemm_config()), ", ",
              PanelsOf(xnn_init_qs8_qc8w_gemm_config()), " and ",
              PanelsOf(xnn_init_qd8_f32_qc8w_gemm_config()), " in packing revision ",
              kPackingRevision);
}

}  // namespace epforge::xnnpack
