# GCC spills AVX registers with aligned moves, to a stack that Windows aligns only to 16 bytes.
add_compile_options(-Wa,-muse-unaligned-vector-move)
# cpuinfo calls the `max` of windows.h, which XNNPACK turns off for all that it builds.
add_compile_options($<$<STREQUAL:$<TARGET_PROPERTY:NAME>,cpuinfo>:-UNOMINMAX>)
