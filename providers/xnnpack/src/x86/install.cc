#include <cpuinfo.h>

#include <initializer_list>

#include "simd/kernels.h"
#include "x86/microkernels.h"
#include "xnnpack/config.h"
#include "xnnpack/pack.h"
#include "xnnpack/packw.h"

#ifndef __x86_64__
#include "layers/depth_blocks.h"
#endif

namespace epforge::xnnpack::x86 {

#ifdef __x86_64__
namespace {

// XNNPACK fills its tables once, and hands them out as constant.
xnn_gemm_config& Emptied(const xnn_gemm_config* table, uint8_t rows, uint8_t log2_depth_step) {
  auto& config = const_cast<xnn_gemm_config&>(*table);
  config.minmax = config.relu = config.linear = {};
  config.mr = rows;
  config.nr = kPanel;
  config.log2_kr = log2_depth_step;
  config.log2_sr = 0;
  return config;
}

void Install(const FloatMicrokernels& kernels) {
  xnn_gemm_config& config = Emptied(xnn_init_f32_gemm_config(), kFloatRows, 0);
  config.minmax.gemm[kFloatRows - 1].function[0] = kernels.gemm;
  config.minmax.igemm[kFloatRows - 1].function[0] = kernels.indirect_gemm;
  config.pack_gemm_goi =
      cpuinfo_has_x86_avx()
          ? reinterpret_cast<xnn_packw_gemm_goi_ukernel_fn>(
                xnn_x32_packw_gemm_goi_ukernel_x16__avx_u4)
          : reinterpret_cast<xnn_packw_gemm_goi_ukernel_fn>(xnn_pack_f32_gemm_goi_w);
  // Without a microkernel for few columns, XNNPACK takes the general one.
  Emptied(xnn_init_f32_gemm_nr2_config(), kFloatRows, 0);
}

void Install(const IntegerMicrokernels& kernels) {
  xnn_gemm_config& fixed = Emptied(xnn_init_qs8_qc8w_gemm_config(), kernels.rows, 2);
  fixed.minmax.gemm[kernels.rows - 1].function[0] = kernels.gemm;
  fixed.minmax.igemm[kernels.rows - 1].function[0] = kernels.indirect_gemm;
  xnn_gemm_config& dynamic = Emptied(xnn_init_qd8_f32_qc8w_gemm_config(), kernels.rows, 2);
  dynamic.minmax.dqgemm[kernels.rows - 1].function[0] = kernels.dynamic_gemm;
  // XNNPACK's packing for VNNI has another step of the depth, and other offsets.
  for (xnn_gemm_config* config : {&fixed, &dynamic}) {
    config->pack_igemm_goki = PackIntegerTaps;
    config->pack_gemm_goi = [](size_t groups, size_t columns, size_t depth, auto... rest) {
      PackIntegerTaps(groups, columns, 1, depth, rest...);
    };
    config->pack_gemm_gio =
        reinterpret_cast<xnn_packw_gemm_gio_ukernel_fn>(xnn_pack_qs8_gemm_gio_w);
  }
}

}  // namespace

const FloatMicrokernels* Floats() {
  if (&Vectors() == &kAvx512Kernels) return &kAvx512Floats;
  if (&Vectors() == &kAvx2Kernels) return &kAvx2Floats;
  return cpuinfo_has_x86_avx() ? &kAvxFloats : &kSse2Floats;
}

const IntegerMicrokernels* Integers() {
  if (&Vectors() == &kBaselineKernels) return nullptr;
  if (Floats() == &kAvx2Floats) return cpuinfo_has_x86_avxvnni() ? nullptr : &kAvx2Integers;
  const xnn_hardware_config& hardware = *xnn_init_hardware_config();
  const bool has_amx = XNN_ENABLE_AVX512AMX && hardware.use_x86_avx512amx;
  return hardware.use_x86_avx512vnni && !has_amx ? &kVnniIntegers : nullptr;
}

bool HasSlowIntegers() { return Integers() == &kAvx2Integers; }

void InstallMicrokernels() {
  Install(*Floats());
  if (Integers()) Install(*Integers());
}
#else
const FloatMicrokernels* Floats() { return nullptr; }
const IntegerMicrokernels* Integers() { return nullptr; }
bool HasSlowIntegers() { return false; }

void InstallMicrokernels() {
  for (const xnn_gemm_config* table :
       {xnn_init_f32_gemm_config(), xnn_init_f32_gemm_nr2_config()}) {
    SumDeepProductsInBlocks(const_cast<xnn_gemm_config&>(*table));
  }
}
#endif

}  // namespace epforge::xnnpack::x86
