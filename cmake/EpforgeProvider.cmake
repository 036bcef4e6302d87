# epforge_add_provider(<name> SOURCES <file>...)
#
# Makes the target epforge_<name>: lib/libepforge_<name>.so, from the core and the given sources,
# which define what providers/common/backend.h asks for. It exports the common entry points and
# the names in the provider's own symbols.txt. The provider declares those in its exports.h.
# For Windows the library is lib/epforge_<name>.dll.
# With EPFORGE_ONNXIFI it also makes onnxifi-<name>: lib/libonnxifi-<name>.so.
#
# epforge_add_custom_ops(<name> SOURCES <file>...)
#
# Makes the same target from the given sources alone, which see ORT's headers. It exports the names
# in symbols.txt.
include_guard(GLOBAL)

include("${CMAKE_CURRENT_LIST_DIR}/EpforgeDefaults.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/EpforgeExports.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/EpforgeInstall.cmake")

function(epforge_add_provider name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES")
  if(DEFINED arg_UNPARSED_ARGUMENTS OR NOT DEFINED arg_SOURCES)
    message(FATAL_ERROR "Usage: epforge_add_provider(<name> SOURCES <file>...)")
  endif()
  set(target epforge_${name})
  get_target_property(core epforge_core SOURCE_DIR)

  _epforge_write_identity(${name} identity)
  _epforge_add_library(${target} MODULE ${arg_SOURCES} "${identity}")
  target_link_libraries(${target} PRIVATE epforge_core)
  # Linking alone would put these behind an SDK's folders, which may have a graph/tensor.h too.
  target_include_directories(${target} PRIVATE
    "$<TARGET_PROPERTY:epforge_core,INTERFACE_INCLUDE_DIRECTORIES>")

  # No #include may have an absolute path. If it had a space, ccache would hand it on to other
  # checkouts, whose objects would then depend on this one's files and not on their own.
  set(headers ort/entry_points.h)
  if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/exports.h")
    cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH parent)
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-iquote${parent}>")
    list(APPEND headers ${name}/exports.h)
  endif()
  epforge_export_symbols(${target}
    SYMBOLS "${core}/symbols.txt" symbols.txt
    INCLUDE ${headers}
    VERSION_NODE EPFORGE_1
    DEFER_TO_AUDIT)
  if(EPFORGE_ONNXIFI)
    _epforge_add_onnxifi(${name} "${identity}")
  endif()
  epforge_install_provider(${name})
endfunction()

function(epforge_add_custom_ops name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES")
  if(DEFINED arg_UNPARSED_ARGUMENTS OR NOT DEFINED arg_SOURCES)
    message(FATAL_ERROR "Usage: epforge_add_custom_ops(<name> SOURCES <file>...)")
  endif()
  set(target epforge_${name})
  _epforge_add_library(${target} MODULE ${arg_SOURCES})
  _epforge_use_ort_headers(${target})
  # The library is handed ORT's functions, and must not link to them.
  target_compile_definitions(${target} PRIVATE ORT_API_MANUAL_INIT)
  epforge_export_symbols(${target} SYMBOLS symbols.txt VERSION_NODE EPFORGE_1 DEFER_TO_AUDIT)
  epforge_install_provider(${name})
endfunction()

function(_epforge_add_onnxifi name identity)
  set(target onnxifi-${name})
  get_target_property(layer epforge_core_onnxifi SOURCE_DIR)
  _epforge_add_library(${target} SHARED "${identity}")
  target_link_libraries(${target} PRIVATE epforge_core_onnxifi)
  # Every backend has the same names, and its lookup must give its own functions.
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic-functions)
  epforge_export_symbols(${target}
    SYMBOLS "${layer}/extensions.txt"
    EXTRA_SYMBOLS "${layer}/symbols.txt"
    INCLUDE onnxifi/onnxifi.h
    VERSION_NODE EPFORGE_1
    DEFER_TO_AUDIT)
endfunction()

function(_epforge_add_library target)
  add_library(${target} ${ARGN})
  epforge_target_defaults(${target})
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/lib")
  # A library may be unloaded, though tensors and operators that it made live on.
  if(WIN32)
    set_target_properties(${target} PROPERTIES PREFIX "")
    target_sources(${target} PRIVATE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/stay_loaded.cc")
  else()
    target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:--no-undefined)
  endif()
endfunction()

function(_epforge_use_ort_headers target)
  get_target_property(core epforge_core BINARY_DIR)
  target_include_directories(${target} SYSTEM PRIVATE "${core}/onnxruntime")
endfunction()

function(_epforge_write_identity name result)
  string(TOUPPER "EPFORGE_${name}" prefix)
  set(fields "\"${name}\"")
  foreach(fact PROVIDER_NAME VERSION SDK_KIND SDK_VERSION)
    # A version comes from the SDK's own files. As escapes, any text stays text.
    string(HEX "${${prefix}_${fact}}" text)
    string(REGEX REPLACE "(..)" "\\\\x\\1" text "${text}")
    string(APPEND fields ",\n  \"${text}\"")
  endforeach()
  set(path "${CMAKE_CURRENT_BINARY_DIR}/identity.cc")
  file(CONFIGURE OUTPUT "${path}" @ONLY CONTENT
    "#include \"ort/identity.h\"\n\nconst epforge::Identity epforge::kIdentity{\n  @fields@};\n")
  set(${result} "${path}" PARENT_SCOPE)
endfunction()
