#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace epforge {

// A failure whose message is meant for the user.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Why a node stays on ORT's CPU provider, for programs. docs/explain.md lists the codes.
enum class Cause {
  kOperator,
  kOpset,
  kType,
  kAttribute,
  kShape,
  kAmbiguous,
  kInvalid,
  kUnused,
  kInitializer,
  kLibrary,
  kChip,
  kLeftOut,
  kExcluded,
  kSmallPartition,
  kOther,
};

const char* CodeOf(Cause cause);

// Its message is the reason for people. That speaks of the node as "it", and in ONNX's words.
class Refusal : public Error {
 public:
  Refusal(Cause cause, const std::string& reason) : Error(reason), cause(cause) {}

  Cause cause;
};

class OutOfMemory : public Error {
 public:
  using Error::Error;
};

// A failure whose message begins with what failed.
class NamedError : public Error {
 public:
  using Error::Error;
};

void Append(std::string& text, std::string_view part);
void Append(std::string& text, int64_t part);
void Append(std::string& text, const std::vector<int64_t>& part);

template <class... Parts>
std::string Text(const Parts&... parts) {
  std::string text;
  (Append(text, parts), ...);
  return text;
}

template <class... Parts>
[[noreturn, gnu::cold]] void Fail(const Parts&... parts) {
  throw Error(Text(parts...));
}

template <class... Parts>
[[noreturn, gnu::cold]] void Refuse(Cause cause, const Parts&... parts) {
  throw Refusal(cause, Text(parts...));
}

template <class... Parts>
[[noreturn, gnu::cold]] void Refuse(std::string_view first, const Parts&... parts) {
  Refuse(Cause::kOther, first, parts...);
}

// Runs `work`, and puts `subject` in front of a failure's message, unless that has a subject.
template <class Work>
auto Naming(const std::string& subject, const Work& work) {
  try {
    return work();
  } catch (const NamedError&) {
    throw;
  } catch (const std::exception& error) {
    if (subject.empty()) throw;
    throw NamedError(Text(subject, ": ", error.what()));
  }
}

}  // namespace epforge
