epforge_add_provider(mynpu SOURCES src/backend.cc)
