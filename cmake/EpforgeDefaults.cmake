include_guard(GLOBAL)

set(EPFORGE_SANITIZE "" CACHE STRING "Value of -fsanitize=, such as address,undefined")
option(EPFORGE_STATIC_LIBSTDCXX "Need no C++ library on the host that loads the libraries" OFF)

# Clang leaves a sanitizer's runtime to the program, and ours is a stock Python.
if(EPFORGE_SANITIZE AND NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  message(FATAL_ERROR "epforge needs GCC for --sanitize, and ${CMAKE_CXX_COMPILER} is not GCC.")
endif()

# A compiler from conda-forge has its headers wherever it was unpacked. Through links in the tree,
# their paths are the same on every machine, as a compiler cache needs.
function(_epforge_link_compiler_headers target)
  file(MAKE_DIRECTORY "${CMAKE_BINARY_DIR}/compiler-headers")
  set(flags -nostdinc -fno-canonical-system-headers)
  foreach(folder IN LISTS CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
    list(FIND CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES "${folder}" number)
    set(link "${CMAKE_BINARY_DIR}/compiler-headers/${number}")
    file(CREATE_LINK "${folder}" "${link}" SYMBOLIC)
    list(APPEND flags "-isystem${link}")
  endforeach()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
endfunction()

# Gives a target the language level, warnings and sanitizers that all of epforge's C++ shares.
function(epforge_target_defaults target)
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 17
    CXX_STANDARD_REQUIRED ON
    CXX_EXTENSIONS OFF
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE -Wall -Wextra)
  if(MINGW)
    target_compile_definitions(${target} PRIVATE _USE_MATH_DEFINES)
    # GCC spills AVX registers with aligned moves, to a stack that Windows aligns only to 16 bytes.
    target_compile_options(${target} PRIVATE -Wa,-muse-unaligned-vector-move)
    # No DLL of MinGW's is needed beside the library, and the same sources give the same bytes.
    target_link_options(${target} PRIVATE -static LINKER:--no-insert-timestamp)
  elseif(EPFORGE_STATIC_LIBSTDCXX)
    # libgcc stays shared: with two copies, an exception cannot pass between libraries.
    target_link_options(${target} PRIVATE -static-libstdc++ -shared-libgcc)
  endif()
  if(CMAKE_CXX_COMPILER_LAUNCHER)
    # With the tree's path in the debug information, no other checkout could use a cached object.
    target_compile_options(${target} PRIVATE "-fdebug-prefix-map=${CMAKE_BINARY_DIR}=.")
    if(CMAKE_CXX_COMPILER MATCHES "-conda-linux-gnu-[cg]\\+\\+$" OR (MINGW AND EPFORGE_STATIC_LIBSTDCXX))
      _epforge_link_compiler_headers(${target})
    endif()
  endif()
  if(EPFORGE_SANITIZE)
    # At -O3 instrumented code takes three times as long to compile, and fewer accesses are checked.
    target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Og>
      -fsanitize=${EPFORGE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
    target_link_options(${target} PRIVATE -fsanitize=${EPFORGE_SANITIZE})
  endif()
endfunction()
