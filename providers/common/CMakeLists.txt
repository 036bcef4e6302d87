# The core that all providers share. See docs/architecture.md.

if(NOT EXISTS "${EPFORGE_ORT_INCLUDE}/onnxruntime_c_api.h")
  message(FATAL_ERROR "EPFORGE_ORT_INCLUDE must name the directory with onnxruntime_c_api.h.")
endif()
find_package(Threads REQUIRED)

# Object libraries, because operators register themselves and an archive would leave them out.
function(core_library name)
  add_library(${name} OBJECT ${ARGN})
  epforge_target_defaults(${name})
  target_include_directories(${name} PUBLIC .)
  target_link_libraries(${name} PUBLIC Threads::Threads)
endfunction()

core_library(epforge_core
  options.cc
  graph/error.cc
  graph/graph.cc
  graph/op.cc
  graph/tensor.cc
  graph/view.cc
  import/builder.cc
  import/elementwise.cc
  import/matrix.cc
  import/movement.cc
  import/node.cc
  import/normalization.cc
  import/quantization.cc
  import/reduction.cc
  import/registry.cc
  import/resize.cc
  import/shape.cc
  import/slicing.cc
  import/window.cc
  passes/attention.cc
  passes/fuse.cc
  passes/host.cc
  passes/memory.cc
  passes/simplify.cc
  passes/specialize.cc
  passes/uses.cc
  ort/api.cc
  ort/constants.cc
  ort/entry_points.cc
  ort/exclusions.cc
  ort/factory.cc
  ort/memory.cc
  ort/model.cc
  ort/partition.cc
  ort/partitioner.cc
  ort/plan_cache.cc
  ort/provider.cc
  ort/replacements.cc
  ort/report.cc)

# Copies in the tree have the same relative path on every machine, which compiler caches need.
string(REGEX REPLACE "([][*?])" "[\\1]" pattern "${EPFORGE_ORT_INCLUDE}")
file(GLOB headers RELATIVE "${EPFORGE_ORT_INCLUDE}" "${pattern}/*.h")
foreach(header IN LISTS headers)
  configure_file("${EPFORGE_ORT_INCLUDE}/${header}" "onnxruntime/${header}" COPYONLY
    NO_SOURCE_PERMISSIONS)
endforeach()
target_include_directories(epforge_core SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}/onnxruntime")

set(EPFORGE_KEPT "${CMAKE_CURRENT_SOURCE_DIR}/reduced/everything.inc" CACHE FILEPATH
  "The operators and types to keep, as `epforge build --ops-config` writes them")
configure_file("${EPFORGE_KEPT}" reduced/epforge_kept.inc COPYONLY NO_SOURCE_PERMISSIONS)
target_include_directories(epforge_core PUBLIC "${CMAKE_CURRENT_BINARY_DIR}/reduced")

# Rewrites that a backend may run on its own plans.
core_library(epforge_core_rewrites
  passes/epilogue.cc
  passes/folding.cc
  passes/layout.cc)

# For providers whose device has memory of its own.
core_library(epforge_core_device
  device/budget.cc
  device/context.cc
  device/device_backend.cc
  device/plan.cc
  device/pool.cc)
