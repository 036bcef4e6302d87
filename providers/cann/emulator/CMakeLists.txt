# Libraries with CANN's names that compute on the CPU. See docs/emulator.md.

set(folder "${CMAKE_BINARY_DIR}/emulator/cann")

# Compiles one part once, for all the layouts that it appears in.
function(emulator_part name optimization)
  set(target cann_emulator_${name}_objects)
  # As one unit, a part parses the standard headers once. CMake's own unity files may include by
  # absolute path, which ccache would hand on to other checkouts.
  list(TRANSFORM ARGN REPLACE "(.+)" "#include \"${name}/\\1\"\n" OUTPUT_VARIABLE lines)
  list(JOIN lines "" includes)
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "${includes}")
  add_library(${target} OBJECT "${CMAKE_CURRENT_BINARY_DIR}/${name}.cc")
  epforge_target_defaults(${target})
  # The version scripts choose the exports.
  set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET default)
  target_include_directories(${target} PRIVATE . ../stub)
  target_compile_options(${target} PRIVATE ${optimization} -fno-semantic-interposition)
endfunction()

function(emulator_library target directory name script)
  add_library(${target} SHARED)
  epforge_target_defaults(${target})
  foreach(part IN LISTS ARGN)
    target_link_libraries(${target} PRIVATE cann_emulator_${part}_objects)
  endforeach()
  set(script "${CMAKE_CURRENT_SOURCE_DIR}/exports/${script}.lds")
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY "${directory}" LINK_DEPENDS "${script}")
  # Queued work points into these libraries, so they are never unloaded.
  target_link_options(${target} PRIVATE
    "SHELL:-Xlinker \"--version-script=${script}\"" LINKER:-z,nodelete LINKER:-Bsymbolic)
endfunction()

# One of CANN's libraries. It links only to the core, so dlsym finds none of its siblings' names.
function(cann_library layout name script)
  set(target cann_emulator_${layout}_${name})
  set(directory "${folder}")
  if(NOT layout STREQUAL "classic")
    string(APPEND directory "/${layout}")
  endif()
  emulator_library(${target} "${directory}" ${name} ${script} ${ARGN})
  target_link_libraries(${target} PRIVATE cann_emulator)
  # With a soname it could be taken for the dependency of a real CANN library in the same process.
  set_target_properties(${target} PROPERTIES NO_SONAME ON BUILD_RPATH "$ORIGIN;$ORIGIN/..")
  file(CONFIGURE OUTPUT "${directory}/EMULATED" CONTENT "These libraries compute on the CPU.\n")
endfunction()

# Whole networks run on it, also in Debug builds. Only their layers repay the time that -O2 takes.
emulator_part(core -O1
  call.cc call_log.cc chips.cc controls.cc elementwise.cc launch.cc memory.cc plan.cc settings.cc
  stream.cc tensor.cc)
emulator_part(runtime -O1 capture.cc devices.cc transfers.cc)
emulator_part(base -O1 objects.cc)
emulator_part(nn -O2
  activation.cc convolution.cc cube.cc indexing.cc matmul.cc normalization.cc pooling.cc
  quantized_weights.cc weight_formats.cc)
emulator_part(transformer -O2 attention.cc rotary.cc)
emulator_part(math -O1 binary.cc conversion.cc movement.cc ordering.cc reduction.cc unary.cc)

find_package(Threads REQUIRED)
emulator_library(cann_emulator "${folder}" epforge_cann_emulator core core)
target_link_libraries(cann_emulator PRIVATE Threads::Threads)

cann_library(classic ascendcl cann runtime)
cann_library(classic nnopbase cann base)
cann_library(classic opapi cann nn math transformer)

cann_library(split acl_rt cann runtime)
cann_library(split nnopbase cann base)
cann_library(split opapi_nn cann nn)
cann_library(split opapi_math cann math)
cann_library(split opapi_transformer cann transformer)

cann_library(reduced ascendcl reduced runtime)
cann_library(reduced nnopbase reduced base)
cann_library(reduced opapi reduced nn math)
