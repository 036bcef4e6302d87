if(SKBUILD AND EPFORGE_STATIC_LIBSTDCXX AND NOT EPFORGE_CUDA_MAJOR EQUAL 13)
  message(FATAL_ERROR "A release depends on the wheels of CUDA 13. Use --cuda-sdk wheels.")
endif()

# nvcc makes only device code, which the library carries as data and hands to the driver. So
# nothing of NVIDIA's is linked, and any host compiler will do.
list(GET EPFORGE_CUDA_ARCHITECTURES 0 oldest)
list(JOIN EPFORGE_CUDA_ARCHITECTURES ",sm_" codes)
# nvcc preprocesses with a program that needs no arguments. For CXX="ccache g++" it finds its own.
set(host_compiler "")
if(NOT CMAKE_CXX_COMPILER_ARG1)
  set(host_compiler -ccbin "${CMAKE_CXX_COMPILER}")
endif()
set(kernel_headers
  arguments.h attention.h blocks.h cache.h chain.h elementwise.h finish.h functions.h indexing.h
  matrix.h movement.h norms.h rotary.h rows.h thread.h tiled_attention.h tiled_convolution.h
  tiles.h trial.h window.h)
list(TRANSFORM kernel_headers PREPEND kernels/)
add_custom_command(
  OUTPUT kernels.fatbin
  COMMAND "${EPFORGE_CUDA_NVCC}" -fatbin -std=c++17 ${host_compiler}
    -allow-unsupported-compiler -Wno-deprecated-gpu-targets -Xfatbin -compress-all
    -Xptxas -warn-spills
    "-arch=compute_${oldest}" "-code=compute_${oldest},sm_${codes}"
    "$<$<BOOL:${CMAKE_COMPILE_WARNING_AS_ERROR}>:-Werror=all-warnings>"
    "$<$<CONFIG:Debug,RelWithDebInfo>:-lineinfo>"
    kernels.cu -o "${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin"
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/kernels"
  DEPENDS "${EPFORGE_CUDA_NVCC}" kernels/kernels.cu ${kernel_headers}
  COMMENT "Compiling the CUDA kernels for sm_${codes}"
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_command(
  OUTPUT kernels.cc
  COMMAND "${Python3_EXECUTABLE}" "${CMAKE_CURRENT_SOURCE_DIR}/kernels/embed.py"
    kernels.fatbin kernels.cc
  DEPENDS kernels/embed.py "${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin"
  VERBATIM)

epforge_add_provider(cuda SOURCES
  "${CMAKE_CURRENT_BINARY_DIR}/kernels.cc"
  src/devices.cc
  src/gpu.cc
  src/library.cc
  src/prepared.cc
  src/status.cc
  src/stream.cc
  src/transfers.cc
  src/ops/attention.cc
  src/ops/block_products.cc
  src/ops/block_weights.cc
  src/ops/cache.cc
  src/ops/candidates.cc
  src/ops/convolution.cc
  src/ops/cublas_calls.cc
  src/ops/cudnn_calls.cc
  src/ops/elementwise.cc
  src/ops/filters.cc
  src/ops/float_chains.cc
  src/ops/indexing.cc
  src/ops/launcher.cc
  src/ops/matrix.cc
  src/ops/movement.cc
  src/ops/pools.cc
  src/ops/rotary.cc
  src/ops/rows.cc
  src/ops/window.cc
  src/tuning/choices.cc
  src/tuning/search.cc
  src/tuning/settings.cc
  src/tuning/trial.cc)
target_link_libraries(epforge_cuda PRIVATE
  epforge_core_device epforge_core_rewrites ${CMAKE_DL_LIBS})
target_include_directories(epforge_cuda PRIVATE src kernels)
target_compile_definitions(epforge_cuda PRIVATE EPFORGE_CUDA_OLDEST_ARCH=${oldest})

# Copies, because the folder may be /usr/include, whose other headers are not the compiler's own.
function(copy_headers folder prefix)
  string(REGEX REPLACE "([][*?])" "[\\1]" pattern "${folder}")
  file(GLOB headers RELATIVE "${folder}" "${pattern}/${prefix}*.h")
  foreach(header IN LISTS headers)
    configure_file("${folder}/${header}" "include/${header}" COPYONLY NO_SOURCE_PERMISSIONS)
  endforeach()
endfunction()
copy_headers("${EPFORGE_CUDA_CUBLAS_INCLUDE}" cublas)
copy_headers("${EPFORGE_CUDA_CUDNN_INCLUDE}" cudnn)
target_include_directories(epforge_cuda SYSTEM PRIVATE
  "${CMAKE_CURRENT_BINARY_DIR}/include" "${EPFORGE_CUDA_INCLUDE}")

# The library looks in ../nvidia, where pip puts NVIDIA's wheels. These links serve the tree's copy.
function(link_libraries_as name folder)
  file(MAKE_DIRECTORY "${CMAKE_BINARY_DIR}/nvidia/${name}")
  file(CREATE_LINK "${folder}" "${CMAKE_BINARY_DIR}/nvidia/${name}/lib" SYMBOLIC)
endfunction()
link_libraries_as("cu${EPFORGE_CUDA_MAJOR}" "${EPFORGE_CUDA_CUBLAS_LIB}")
link_libraries_as(cudnn "${EPFORGE_CUDA_CUDNN_LIB}")
