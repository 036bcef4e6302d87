// Writes each distinct call of an operator as a line of JSON. See docs/emulator.md.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <type_traits>
#include <variant>

#include "aclnn/acl_meta.h"

namespace cann_emulator {

// An argument of a GetWorkspaceSize function.
struct Argument {
  template <typename Object>
  Argument(const Object* handle) : value(handle) {}
  Argument(bool flag) : value(flag) {}
  Argument(double real) : value(real) {}
  template <typename Integer,
            typename = std::enable_if_t<std::is_integral_v<Integer> || std::is_enum_v<Integer>>>
  Argument(Integer integer) : value(static_cast<int64_t>(integer)) {}

  std::variant<const aclTensor*, const aclScalar*, const aclIntArray*, const aclTensorList*,
               const char*, bool, int64_t, double>
      value;
};

using Arguments = std::initializer_list<Argument>;

struct LoggedCall;

// `name` is like aclnnRelu, and `status` is what GetWorkspaceSize answers. Null if no log is kept.
std::shared_ptr<LoggedCall> LogCall(const std::string& name, Arguments arguments, int status);
void CountLaunch(LoggedCall& call);

}  // namespace cann_emulator
