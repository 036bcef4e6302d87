epforge_add_provider(xnnpack SOURCES
  src/architecture.cc
  src/bytes.cc
  src/loops.cc
  src/private_pool.cc
  src/provider.cc
  src/quantized.cc
  src/session.cc
  src/sharing.cc
  src/sliding.cc
  src/stream.cc
  src/subgraph.cc
  src/threads.cc
  src/tiling.cc
  src/weights_cache.cc
  src/workspace.cc
  src/kernels/attention.cc
  src/kernels/binary.cc
  src/kernels/cache.cc
  src/kernels/causal.cc
  src/kernels/few_queries.cc
  src/kernels/indexing.cc
  src/kernels/matrix.cc
  src/kernels/movement.cc
  src/kernels/normalization.cc
  src/kernels/quantization.cc
  src/kernels/recurrence.cc
  src/kernels/reduction.cc
  src/kernels/rows.cc
  src/kernels/unary.cc
  src/kernels/window.cc
  src/layers/blocks.cc
  src/layers/depthwise.cc
  src/layers/dynamic.cc
  src/layers/layer.cc
  src/layers/one_row.cc
  src/layers/outliers.cc
  src/layers/product.cc
  src/layers/transposed.cc
  src/layers/weights.cc
  src/layers/winograd.cc
  src/simd/dispatch.cc
  src/x86/install.cc)
target_include_directories(epforge_xnnpack PRIVATE src)
target_link_libraries(epforge_xnnpack PRIVATE epforge_core_rewrites xnnpack_sdk)

# Compiles SOURCES for one instruction set. A file that serves several is told what to define.
function(xnnpack_kernels name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;FLAGS")
  set(target xnnpack_kernels_${name})
  add_library(${target} OBJECT ${arg_SOURCES})
  epforge_target_defaults(${target})
  target_include_directories(${target} PRIVATE src
    $<TARGET_PROPERTY:epforge_core_graph,INTERFACE_INCLUDE_DIRECTORIES>)
  # Below -O2, GCC fuses no multiply-adds, and Winograd's check must allow for more rounding.
  set(optimized "$<CONFIG:Release,RelWithDebInfo,MinSizeRel>")
  if(EPFORGE_SANITIZE)
    set(optimized 0)
  endif()
  target_compile_definitions(${target} PRIVATE EPFORGE_FULLY_OPTIMIZED=${optimized}
    EPFORGE_VECTOR_KERNELS=k${name}Kernels EPFORGE_FLOAT_MICROKERNELS=k${name}Floats
    EPFORGE_DECODING_KERNELS=k${name}Decoding)
  target_compile_options(${target} PRIVATE -ffp-contract=fast -fno-trapping-math ${arg_FLAGS})
  target_link_libraries(${target} PRIVATE xnnpack_sdk)
  target_link_libraries(epforge_xnnpack PRIVATE ${target})
endfunction()

xnnpack_kernels(Baseline SOURCES src/simd/decoding.cc src/simd/kernels.cc)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  xnnpack_kernels(Sse2 SOURCES src/x86/float.cc)
  xnnpack_kernels(Avx FLAGS -mavx SOURCES src/x86/float.cc)
  xnnpack_kernels(Avx2 FLAGS -mavx2 -mfma
    SOURCES src/simd/decoding.cc src/simd/kernels.cc src/x86/float.cc src/x86/integer_avx2.cc
      src/x86/panels.cc)
  set(avx512 -mfma -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)
  xnnpack_kernels(Avx512 FLAGS ${avx512}
    SOURCES src/simd/decoding.cc src/simd/kernels.cc src/x86/float.cc)
  xnnpack_kernels(Vnni FLAGS ${avx512} -mavx512vnni
    SOURCES src/simd/decoding.cc src/x86/integer_vnni.cc)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  xnnpack_kernels(Dot FLAGS -march=armv8.2-a+dotprod SOURCES src/simd/decoding.cc)
endif()

# XNNPACK's calls of pthreadpool go to src/loops.cc.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/loops.cc)
file(STRINGS src/loops.cc loops REGEX "^WRAP")
list(TRANSFORM loops REPLACE "^[A-Z_]+\\(([a-z0-9_]+),.*" "parallelize_\\1")
foreach(function IN LISTS loops ITEMS get_threads_count)
  target_link_options(epforge_xnnpack PRIVATE LINKER:--wrap=pthreadpool_${function})
endforeach()
