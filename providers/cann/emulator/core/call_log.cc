#include "core/call_log.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

#include "core/plan.h"

namespace cann_emulator {

// Each process has a file of its own. It is always complete, as a process may be killed.
struct LogFile {
  explicit LogFile(const std::string& log_folder) : folder(log_folder) {
    std::string path = folder + "/calls-XXXXXX.jsonl";
    descriptor = mkstemps(path.data(), std::strlen(".jsonl"));
    if (descriptor < 0) Fail();
  }
  LogFile(const LogFile&) = delete;
  ~LogFile() { close(descriptor); }

  void WriteAt(off_t position, const std::string& text) const {
    const ssize_t written = pwrite(descriptor, text.data(), text.size(), position);
    if (written != static_cast<ssize_t>(text.size())) Fail();
  }

  [[noreturn]] void Fail() const {
    Decline(kOperatorInternalError, "the call log cannot be written in %s: %s", folder.c_str(),
            std::strerror(errno));
  }

  const std::string folder;
  const pid_t process = getpid();
  int descriptor;
  off_t size = 0;
};

struct LoggedCall {
  // The start of its line, whose width stays the same as the count grows.
  std::string Head() const {
    char head[32];
    std::snprintf(head, sizeof head, "{\"count\":%12" PRId64 ",", launches);
    return head;
  }

  std::shared_ptr<LogFile> file;
  off_t position;
  int64_t launches = 0;
};

namespace {

struct CallLog {
  std::shared_ptr<LogFile> file;
  // By the rest of their lines.
  std::map<std::string, std::shared_ptr<LoggedCall>> calls;
};

class JsonWriter {
 public:
  template <typename Items>
  std::string List(const Items& items) {
    std::string text;
    for (const auto& item : items) text += (text.empty() ? "" : ",") + (*this)(item);
    return "[" + text + "]";
  }

  std::string operator()(const Argument& argument) { return std::visit(*this, argument.value); }
  std::string operator()(bool flag) { return flag ? "true" : "false"; }
  std::string operator()(int64_t integer) { return std::to_string(integer); }

  std::string operator()(double real) {
    if (std::isnan(real)) return "\"nan\"";
    if (std::isinf(real)) return real > 0 ? "\"inf\"" : "\"-inf\"";
    char text[32];
    std::snprintf(text, sizeof text, "%.17g", real);
    return text;
  }

  std::string operator()(const char* text) {
    if (text == nullptr) return "null";
    std::string quoted;
    for (const unsigned char letter : std::string_view(text)) {
      char escaped[8];
      std::snprintf(escaped, sizeof escaped, std::isalnum(letter) ? "%c" : "\\u%04x", letter);
      quoted += escaped;
    }
    return '"' + quoted + '"';
  }

  std::string operator()(const aclTensor* handle) {
    if (!objects_.tensors.Has(handle)) return "null";
    const Descriptor& descriptor = *objects_.tensors.Get(handle);
    const Tensor& tensor = descriptor.tensor;
    const std::string converted =
        descriptor.storage_format == 0
            ? ""
            : ",\"storage_format\":" + std::to_string(descriptor.storage_format);
    return "{\"tensor\":{\"type\":" + std::to_string(tensor.type) +
           ",\"format\":" + std::to_string(tensor.format) + ",\"shape\":" + List(tensor.shape) +
           ",\"strides\":" + List(tensor.strides) +
           ",\"offset\":" + std::to_string(descriptor.offset) +
           ",\"storage\":" + List(descriptor.storage_shape) + converted +
           ",\"address\":" + std::to_string(StandIn(descriptor.storage.address)) + "}}";
  }

  std::string operator()(const aclScalar* handle) {
    if (!objects_.scalars.Has(handle)) return "null";
    const Scalar& scalar = *objects_.scalars.Get(handle);
    return "{\"scalar\":{\"type\":" + std::to_string(scalar.type) +
           ",\"value\":" + (IsReal(scalar.type) ? (*this)(scalar.real) : (*this)(scalar.integer)) +
           "}}";
  }

  std::string operator()(const aclIntArray* handle) {
    if (!objects_.int_arrays.Has(handle)) return "null";
    return "{\"ints\":" + List(*objects_.int_arrays.Get(handle)) + "}";
  }

  std::string operator()(const aclTensorList* handle) {
    if (!objects_.tensor_lists.Has(handle)) return "null";
    return "{\"tensors\":" + List(*objects_.tensor_lists.Get(handle)) + "}";
  }

 private:
  // Keeps only which tensors share an address, so that equal calls have equal lines.
  uint64_t StandIn(uintptr_t address) {
    addresses_.push_back(address);
    const auto first = std::find(addresses_.begin(), addresses_.end(), address);
    return static_cast<uint64_t>(first - addresses_.begin() + 1) << 40;
  }

  const Objects& objects_ = TheObjects();
  std::vector<uintptr_t> addresses_;
};

}  // namespace

std::shared_ptr<LoggedCall> LogCall(const std::string& name, Arguments arguments, int status) {
  const Settings& settings = TheSettings();
  CallLog& log = Immortal<CallLog>();
  if (log.file && (log.file->folder != settings.call_log || log.file->process != getpid())) {
    log = {};
  }
  if (settings.call_log.empty()) return nullptr;
  if (!log.file) log.file = std::make_shared<LogFile>(settings.call_log);

  const std::string rest = "\"soc\":\"" + std::string(settings.soc) +
                           "\",\"status\":" + std::to_string(status) + ",\"op\":\"" +
                           name.substr(std::strlen("aclnn")) +
                           "\",\"args\":" + JsonWriter().List(arguments) + "}\n";
  if (const auto found = log.calls.find(rest); found != log.calls.end()) return found->second;
  const auto call = std::make_shared<LoggedCall>(LoggedCall{log.file, log.file->size});
  const std::string line = call->Head() + rest;
  log.file->WriteAt(call->position, line);
  log.file->size += static_cast<off_t>(line.size());
  return log.calls[rest] = call;
}

void CountLaunch(LoggedCall& call) {
  ++call.launches;
  call.file->WriteAt(call.position, call.Head());
}

}  // namespace cann_emulator
