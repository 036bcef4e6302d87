// Keeps a DLL loaded until its process ends, as -z nodelete does for an ELF library.

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

namespace {

[[gnu::constructor]] void StayLoaded() {
  static const wchar_t inside = 0;
  HMODULE self = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     &inside, &self);
}

}  // namespace
