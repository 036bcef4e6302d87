#include "onnxifi/session.h"

#include <cerrno>
#include <cstring>

#include "onnxifi/model.h"
#include "onnxifi/runtime.h"

namespace epforge::onnxifi {
namespace {

onnxStatus StatusOfRefusal(std::string_view code) {
  if (code == CodeOf(Cause::kOpset)) return ONNXIFI_STATUS_UNSUPPORTED_VERSION;
  if (code == CodeOf(Cause::kType)) return ONNXIFI_STATUS_UNSUPPORTED_DATATYPE;
  if (code == CodeOf(Cause::kShape)) return ONNXIFI_STATUS_UNSUPPORTED_SHAPE;
  if (code == CodeOf(Cause::kAttribute)) return ONNXIFI_STATUS_UNSUPPORTED_ATTRIBUTE;
  return ONNXIFI_STATUS_UNSUPPORTED_OPERATOR;
}

// ORT's own codes are too coarse for ONNXIFI's. The first phrase that its message has decides.
using Phrases = std::initializer_list<std::pair<const char*, onnxStatus>>;

// Each of these follows a refusal.
const Phrases kUnplaced = {
    {"fallback to CPU EP", ONNXIFI_STATUS_UNSUPPORTED_OPERATOR},
    {"Could not find an implementation", ONNXIFI_STATUS_UNSUPPORTED_OPERATOR},
    {"Failed to find kernel", ONNXIFI_STATUS_UNSUPPORTED_OPERATOR},
    {"Provider type for", ONNXIFI_STATUS_UNSUPPORTED_OPERATOR},
};

const Phrases kFailures = {
    {"protobuf parsing failed", ONNXIFI_STATUS_INVALID_PROTOBUF},
    {"Unsupported model IR version", ONNXIFI_STATUS_UNSUPPORTED_VERSION},
    {"official support for domain", ONNXIFI_STATUS_UNSUPPORTED_VERSION},
    {"No Op registered", ONNXIFI_STATUS_UNSUPPORTED_OPERATOR},
    {"is not a registered function/op", ONNXIFI_STATUS_UNSUPPORTED_OPERATOR},
    {"Type Error", ONNXIFI_STATUS_MISMATCHING_DATATYPE},
    {"ShapeInferenceError", ONNXIFI_STATUS_MISMATCHING_SHAPE},
    {"Error creating execution provider", ONNXIFI_STATUS_BACKEND_UNAVAILABLE},
    {"out of memory", ONNXIFI_STATUS_NO_DEVICE_MEMORY},
    {"bad_alloc", ONNXIFI_STATUS_NO_SYSTEM_MEMORY},
};

onnxStatus Classify(std::string_view message, const Phrases& phrases, onnxStatus otherwise) {
  for (const auto& [phrase, status] : phrases) {
    if (message.find(phrase) != message.npos) return status;
  }
  return otherwise;
}

std::string ReadAll(std::FILE* file) {
  std::string text;
  for (int c; (c = std::fgetc(file)) != EOF;) text += static_cast<char>(c);
  return text;
}

// A key's last text in a report, which ends with its refusals and writes a quote as \u0022.
std::string Last(const std::string& report, const char* key) {
  const std::string opening = Text("\"", key, "\": \"");
  const size_t found = report.rfind(opening);
  if (found == report.npos) return {};
  const size_t start = found + opening.size();
  return report.substr(start, report.find('"', start) - start);
}

Owned<OrtSessionOptions> NewOptions(OrtLoggingLevel log_level) {
  Owned<OrtSessionOptions> options(Get<OrtSessionOptions*>(Ort().CreateSessionOptions),
                                   Ort().ReleaseSessionOptions);
  Check(Ort().SetSessionLogSeverityLevel(options.get(), log_level));
  return options;
}

Owned<OrtSession> Open(const std::string& model, const OrtSessionOptions* options) {
  return {Get<OrtSession*>(Ort().CreateSessionFromArray, LoadRuntime().environment, model.data(),
                           model.size(), options),
          Ort().ReleaseSession};
}

std::vector<const char*> NamesOf(const std::vector<Tensor>& tensors) {
  std::vector<const char*> names;
  for (const Tensor& tensor : tensors) names.push_back(tensor.name.c_str());
  return names;
}

struct Values : std::vector<OrtValue*> {
  using vector::vector;
  ~Values() {
    for (OrtValue* value : *this) Ort().ReleaseValue(value);
  }
};

onnxStatus TryModel(const OrtEpDevice* device, const Model& model) {
  try {
    return Session(device, model.bytes, ORT_LOGGING_LEVEL_FATAL).support();
  } catch (const Rejection& answer) {
    return answer.status;
  }
}

}  // namespace

Session::Session(const OrtEpDevice* device, const std::string& model, OrtLoggingLevel log_level)
    : report_(std::tmpfile(), std::fclose), session_(nullptr, Ort().ReleaseSession) {
  if (!report_) throw std::system_error(errno, std::generic_category(), "a temporary file");
  const Owned<OrtSessionOptions> options = NewOptions(log_level);
  for (const char* key :
       {"session.disable_cpu_ep_fallback", "session.strict_shape_type_inference"}) {
    Check(Ort().AddSessionConfigEntry(options.get(), key, "1"));
  }
  const std::string path = Text("/proc/self/fd/", fileno(report_.get()));
  const char* key = "report_file";
  const char* value = path.c_str();
  Check(Ort().SessionOptionsAppendExecutionProvider_V2(options.get(), LoadRuntime().environment,
                                                       &device, 1, &key, &value, 1));
  std::string failure;
  try {
    session_ = Open(model, options.get());
  } catch (const Error& error) {
    failure = error.what();
  }
  const std::string report = ReadAll(report_.get());
  const std::string refusal = Last(report, "reason");
  if (session_) {
    if (!refusal.empty()) support_ = ONNXIFI_STATUS_FALLBACK;
    return;
  }
  if (const onnxStatus unplaced = Classify(failure, kUnplaced, ONNXIFI_STATUS_SUCCESS)) {
    if (refusal.empty()) Reject(unplaced, failure);
    Reject(StatusOfRefusal(Last(report, "code")), "the provider refused ", Last(report, "op_type"),
           ": ", refusal);
  }
  // ORT creates the provider, which starts its report, once it has found the model valid.
  const bool valid = !report.empty();
  Reject(Classify(failure, kFailures,
                  valid ? ONNXIFI_STATUS_INTERNAL_ERROR : ONNXIFI_STATUS_INVALID_MODEL),
         failure);
}

void Session::Run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs) const {
  const Owned<OrtMemoryInfo> host(
      Get<OrtMemoryInfo*>(Ort().CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault),
      Ort().ReleaseMemoryInfo);
  Values feeds(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = inputs[i];
    feeds[i] = Get<OrtValue*>(Ort().CreateTensorWithDataAsOrtValue, host.get(), input.data,
                              input.bytes, input.shape.data(), input.shape.size(),
                              static_cast<ONNXTensorElementDataType>(input.type));
  }
  // Not the host's buffers: only now does it show whether they have the results' shapes.
  Values results(outputs.size());
  try {
    Check(Ort().Run(session_.get(), nullptr, NamesOf(inputs).data(), feeds.data(), feeds.size(),
                    NamesOf(outputs).data(), results.size(), results.data()));
  } catch (const Error& error) {
    Reject(Classify(error.what(), kFailures, ONNXIFI_STATUS_INTERNAL_ERROR), error.what());
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorView result = ViewOf(results[i]);
    CheckFits(outputs[i], result.type, result.shape);
    std::memmove(outputs[i].data, result.data, outputs[i].bytes);
  }
}

onnxStatus Compatibility(const OrtEpDevice* device, std::string_view model) {
  const onnxStatus answer = TryModel(device, WithWeights(model, {}));
  if (answer < ONNXIFI_STATUS_UNSUPPORTED_OPERATOR ||
      answer > ONNXIFI_STATUS_UNSUPPORTED_DATATYPE) {
    return answer;
  }
  // The weights are still inputs here, and some providers take them only as constants.
  const onnxStatus with_weights = TryModel(device, WithPlaceholders(model));
  return with_weights <= ONNXIFI_STATUS_FALLBACK ? with_weights : answer;
}

bool OrtCanRead(const std::string& model) {
  const Owned<OrtSessionOptions> options = NewOptions(ORT_LOGGING_LEVEL_FATAL);
  Check(Ort().SetIntraOpNumThreads(options.get(), 1));
  try {
    Open(model, options.get());
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace epforge::onnxifi
