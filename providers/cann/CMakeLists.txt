include(probe_headers.cmake)

epforge_add_provider(cann SOURCES
  src/chip.cc
  src/deputy.cc
  src/devices.cc
  src/library.cc
  src/probe.cc
  src/runtime.cc
  src/samples.cc
  src/status.cc
  src/stream.cc
  src/kernels/attention.cc
  src/kernels/binary.cc
  src/kernels/block_weights.cc
  src/kernels/blocks.cc
  src/kernels/cache.cc
  src/kernels/call.cc
  src/kernels/casting.cc
  src/kernels/causal_attention.cc
  src/kernels/causal_products.cc
  src/kernels/contraction.cc
  src/kernels/convolution.cc
  src/kernels/copying.cc
  src/kernels/flash.cc
  src/kernels/indexing.cc
  src/kernels/integer.cc
  src/kernels/launcher.cc
  src/kernels/matrix.cc
  src/kernels/movement.cc
  src/kernels/normalization.cc
  src/kernels/packed_filters.cc
  src/kernels/packed_matrix.cc
  src/kernels/packing.cc
  src/kernels/pooling.cc
  src/kernels/reduction.cc
  src/kernels/registry.cc
  src/kernels/repetition.cc
  src/kernels/rotary.cc
  src/kernels/scaling.cc
  src/kernels/spans.cc
  src/kernels/tensor.cc
  src/kernels/unary.cc
  src/kernels/unfolding.cc)
target_link_libraries(epforge_cann PRIVATE epforge_core_device epforge_core_rewrites
  ${CMAKE_DL_LIBS})

if(EPFORGE_CANN_INCLUDE_DIRS)
  set(cann_headers ${EPFORGE_CANN_INCLUDE_DIRS})
  add_subdirectory(stub_check)
else()
  set(cann_headers "${CMAKE_CURRENT_SOURCE_DIR}/stub")
endif()
# Not as system headers: a CPATH that leads into another toolkit would outrank those.
target_include_directories(epforge_cann PRIVATE src ${cann_headers})
cann_probe_headers(epforge_cann ${cann_headers})

add_subdirectory(emulator)
