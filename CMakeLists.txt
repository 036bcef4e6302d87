# `epforge build` configures this. Afterwards `cmake --build` works by itself.
cmake_minimum_required(VERSION 3.25)
project(epforge LANGUAGES CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 9)
  message(FATAL_ERROR
    "epforge needs GCC 9 or later, and ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}.")
endif()

set(EPFORGE_PROVIDER_DIRS "" CACHE STRING "Directories of the providers to build")
set(EPFORGE_ORT_INCLUDE "" CACHE PATH "Directory that holds onnxruntime_c_api.h")
option(EPFORGE_ONNXIFI "Also make an ONNXIFI backend of each provider" OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The compiler splits a path in -Wl, at its commas. Folders in the tree become relative, and those
# of an SDK go through -Xlinker.
if(NOT WIN32)
  set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
  set(CMAKE_SHARED_LIBRARY_RUNTIME_CXX_FLAG "-Xlinker -rpath=")
  set(CMAKE_SHARED_LIBRARY_RPATH_LINK_CXX_FLAG "-Xlinker -rpath-link=")
endif()

include("${CMAKE_CURRENT_LIST_DIR}/cmake/EpforgeProvider.cmake")

# The core is compiled when a provider links it.
add_subdirectory(providers/common EXCLUDE_FROM_ALL)
add_subdirectory(clients/onnxifi providers/core-onnxifi EXCLUDE_FROM_ALL)
# Only a checkout has the tests.
if(EXISTS "${CMAKE_CURRENT_LIST_DIR}/tests/core/CMakeLists.txt")
  add_subdirectory(tests/core providers/core-tests EXCLUDE_FROM_ALL)
endif()

set(libraries "")
foreach(directory IN LISTS EPFORGE_PROVIDER_DIRS)
  cmake_path(GET directory FILENAME name)
  add_subdirectory("${directory}" "providers/${name}")
  if(NOT TARGET epforge_${name})
    message(FATAL_ERROR "${directory}/CMakeLists.txt does not call epforge_add_provider(${name}).")
  endif()
  list(APPEND libraries epforge_${name})
  if(TARGET onnxifi-${name})
    list(APPEND libraries onnxifi-${name})
  endif()
endforeach()

# A library that is relinked by hand has not been proven, so the report must not speak for it.
add_custom_command(
  OUTPUT report.stamp
  COMMAND "${CMAKE_COMMAND}" -E rm -f report.json
  COMMAND "${CMAKE_COMMAND}" -E touch report.stamp
  DEPENDS ${libraries}
  COMMENT "Withdrawing any earlier report"
  VERBATIM)
add_custom_target(withdraw_report ALL DEPENDS report.stamp)
