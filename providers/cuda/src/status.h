#pragma once

#include <memory>
#include <string_view>

#include "library.h"

namespace epforge::cuda {

// Each throws an error that names the call, unless it succeeded.
void CheckStatus(std::string_view call, CUresult status);
void CheckStatus(std::string_view call, cublasStatus_t status);
void CheckStatus(std::string_view call, cudnnStatus_t status);

// Like `CheckStatus`, but false where the library only lacks a kernel for these operands.
bool IsSupported(std::string_view call, cublasStatus_t status);
bool IsSupported(std::string_view call, cudnnStatus_t status);

#define CALL_NVIDIA(name, ...) CheckStatus(#name, Nvidia().name(__VA_ARGS__))
#define TRY_NVIDIA(name, ...) IsSupported(#name, Nvidia().name(__VA_ARGS__))

// Owns a descriptor. Destroying one needs no device, and cannot fail.
template <class Status, class Object, class Create, class... Arguments>
auto CreateOwned(std::string_view call, Create create, Status (*destroy)(Object*),
                 Arguments... arguments) {
  Object* object = nullptr;
  CheckStatus(call, create(&object, arguments...));
  return std::unique_ptr<Object, Status (*)(Object*)>(object, destroy);
}

// The same for one that the commands of a prepared kernel share.
template <class Status, class Object, class Create, class... Arguments>
std::shared_ptr<Object> CreateShared(std::string_view call, Create create,
                                     Status (*destroy)(Object*), Arguments... arguments) {
  return CreateOwned(call, create, destroy, arguments...);
}

}  // namespace epforge::cuda
