# The core that all providers share. See docs/architecture.md.

if(NOT EXISTS "${EPFORGE_ORT_INCLUDE}/onnxruntime_c_api.h")
  message(FATAL_ERROR "EPFORGE_ORT_INCLUDE must name the directory with onnxruntime_c_api.h.")
endif()
find_package(Threads REQUIRED)
include(reduced/emits.cmake)

# core_library(<name> SOURCES <file>... [USES <core library>...])
#
# Whatever links it gets its objects and those of all that it uses. They are object libraries,
# because operators register themselves and an archive would leave them out.
function(core_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_library(${name} OBJECT ${arg_SOURCES})
  epforge_target_defaults(${name})
  target_include_directories(${name} PUBLIC . "${CMAKE_CURRENT_BINARY_DIR}/reduced")
  target_link_libraries(${name} PUBLIC Threads::Threads ${arg_USES})
  set_property(TARGET ${name} PROPERTY INTERFACE_LINK_LIBRARIES_DIRECT ${arg_USES})
endfunction()

core_library(epforge_core_graph SOURCES
  graph/error.cc
  graph/fields.cc
  graph/graph.cc
  graph/names.cc
  graph/op.cc
  graph/print.cc
  graph/tensor.cc
  graph/types.cc
  graph/verify.cc
  graph/view.cc)

# No provider reads a graph's text, so none compiles this.
core_library(epforge_core_parser USES epforge_core_graph SOURCES graph/parse.cc)

core_library(epforge_core_ops USES epforge_core_graph SOURCES
  ops/attention.cc
  ops/axes.cc
  ops/blocks.cc
  ops/cache.cc
  ops/chain.cc
  ops/definition.cc
  ops/einsum.cc
  ops/elementwise.cc
  ops/emitter.cc
  ops/indexing.cc
  ops/matrix.cc
  ops/movement.cc
  ops/normalization.cc
  ops/padding.cc
  ops/quantization.cc
  ops/recurrence.cc
  ops/reduction.cc
  ops/resize.cc
  ops/rotary.cc
  ops/sampling.cc
  ops/shape.cc
  ops/shaped.cc
  ops/slicing.cc
  ops/unfolding.cc
  ops/window.cc)

set(importers
  import/attention.cc
  import/blocks.cc
  import/cached_attention.cc
  import/elementwise.cc
  import/indexing.cc
  import/matrix.cc
  import/movement.cc
  import/normalization.cc
  import/quantization.cc
  import/recurrent.cc
  import/reduction.cc
  import/resize.cc
  import/rotary.cc
  import/shape.cc
  import/slicing.cc
  import/spectrum.cc
  import/window.cc)
core_library(epforge_core_import USES epforge_core_ops SOURCES
  import/builder.cc
  import/extents.cc
  import/heads.cc
  import/node.cc
  import/registry.cc
  ${importers})

core_library(epforge_core_passes USES epforge_core_ops SOURCES
  passes/attention.cc
  passes/constants.cc
  passes/decompose.cc
  passes/fuse.cc
  passes/host.cc
  passes/integer.cc
  passes/memory.cc
  passes/specialize.cc
  passes/tables.cc
  passes/uses.cc
  passes/widen.cc)

# The passes that only run if a backend asks for them.
core_library(epforge_core_rewrites USES epforge_core_passes SOURCES
  passes/elementwise.cc
  passes/epilogue.cc
  passes/folding.cc
  passes/layout.cc
  passes/projections.cc
  passes/repeats.cc)

core_library(epforge_core_compiled USES epforge_core_ops SOURCES
  compiled/archive.cc
  compiled/checksum.cc
  compiled/graph_coding.cc
  compiled/sound_attributes.cc
  compiled/sound_types.cc
  compiled/soundness.cc)

# These run when a session or a plan is made, and never in a warm run. They compile in half the
# time at -O1. A sanitizer's build has its own level.
if(NOT EPFORGE_SANITIZE)
  foreach(part IN ITEMS ops import passes rewrites)
    target_compile_options(epforge_core_${part} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
  endforeach()
endif()

core_library(epforge_core_exec USES epforge_core_passes epforge_core_compiled SOURCES
  exec/context.cc
  exec/executor.cc
  exec/launches.cc
  exec/mapped.cc
  exec/partition.cc
  exec/placement.cc
  exec/plan.cc
  exec/plan_cache.cc
  exec/prologue.cc
  exec/prologue_builder.cc
  exec/restoring.cc
  exec/saving.cc
  exec/storage.cc
  exec/variation.cc
  exec/weights.cc)

if(NOT EPFORGE_SANITIZE)
  set_source_files_properties(exec/prologue_builder.cc exec/variation.cc exec/partition.cc
    exec/restoring.cc exec/saving.cc exec/weights.cc compiled/graph_coding.cc
    compiled/sound_attributes.cc compiled/sound_types.cc compiled/soundness.cc
    ort/compilation.cc ort/compiled_model.cc ort/context_node.cc ort/omissions.cc
    ort/side_file.cc
    PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O1>)
endif()

# For providers whose device has memory of its own.
core_library(epforge_core_device USES epforge_core_exec SOURCES
  device/device_backend.cc
  device/pool.cc)

# The adapter, and with it all that every provider needs.
core_library(epforge_core USES epforge_core_import epforge_core_exec SOURCES
  options.cc
  ort/api.cc
  ort/compilation.cc
  ort/compiled_model.cc
  ort/constants.cc
  ort/context_node.cc
  ort/entry_points.cc
  ort/exclusions.cc
  ort/factory.cc
  ort/fused_node.cc
  ort/memory.cc
  ort/model.cc
  ort/omissions.cc
  ort/partitioner.cc
  ort/profiler.cc
  ort/provider.cc
  ort/replacements.cc
  ort/report.cc
  ort/side_file.cc)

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
epforge_write_emits("${EPFORGE_KEPT}" reduced/epforge_emits.inc ${importers})
