# The ONNXIFI layer, compiled once for all providers. See docs/onnxifi.md.
get_target_property(core epforge_core SOURCE_DIR)
add_library(epforge_core_onnxifi OBJECT
  entry_points.cc
  graph.cc
  model.cc
  runtime.cc
  session.cc
  tensor.cc
  "${core}/graph/error.cc"
  "${core}/ort/api.cc")
epforge_target_defaults(epforge_core_onnxifi)
_epforge_use_ort_headers(epforge_core_onnxifi)
target_include_directories(epforge_core_onnxifi PUBLIC .. "${core}")
find_package(Threads REQUIRED)
target_link_libraries(epforge_core_onnxifi PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
