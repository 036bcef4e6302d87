# A program that runs the core's passes on a graph's text. The tests build it when they need it.
add_executable(core_driver driver.cc toy_backend.cc)
epforge_target_defaults(core_driver)
target_link_libraries(core_driver PRIVATE
  epforge_core_exec epforge_core_import epforge_core_parser epforge_core_rewrites)
