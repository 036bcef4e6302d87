epforge_add_custom_ops(myops SOURCES src/operators.cc)
