#include "ort/replacements.h"

namespace epforge {
namespace {

// A weight comes back with this shape if ORT did not replace it.
const Shape kPlaceholderShape{0, 1, 2};

std::string Varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

std::string Field(int tag, uint64_t number) { return Varint(tag << 3) + Varint(number); }

std::string Field(int tag, const std::string& bytes) {
  return Varint(tag << 3 | 2) + Varint(bytes.size()) + bytes;
}

// An ONNX model without nodes, whose outputs are its weights.
std::string ModelOfWeights(const std::vector<const char*>& names) {
  enum { kIrVersion = 1, kGraph = 7, kOpsetImport = 8, kOpsetVersion = 2 };
  enum { kGraphName = 2, kInitializer = 5, kOutput = 12, kOutputName = 1 };
  enum { kDims = 1, kDataType = 2, kTensorName = 8 };
  std::string placeholder = Field(kDataType, static_cast<int>(DataType::kFloat));
  for (int64_t extent : kPlaceholderShape) placeholder += Field(kDims, extent);
  std::string graph = Field(kGraphName, "weights");
  for (const char* name : names) {
    graph += Field(kInitializer, placeholder + Field(kTensorName, name));
    graph += Field(kOutput, Field(kOutputName, name));
  }
  return Field(kIrVersion, 8) + Field(kGraph, graph) +
         Field(kOpsetImport, Field(kOpsetVersion, 17));
}

// Options that leave no file behind, start no thread and log nothing.
Owned<OrtSessionOptions> QuietCopyOf(const OrtSessionOptions* options) {
  const Owned<OrtKeyValuePairs> entries(
      Get<OrtKeyValuePairs*>(Ort().GetSessionOptionsConfigEntries, options),
      Ort().ReleaseKeyValuePairs);
  const char* compiles = Ort().GetKeyValue(entries.get(), "ep.context_enable");
  if (compiles && std::string_view(compiles) == "1") Fail("the session writes a compiled model");

  Owned<OrtSessionOptions> copy = CopyOf(options);
  Check(Ort().AddSessionConfigEntry(copy.get(), kReadingReplacements, "1"));
  Check(Ort().SetOptimizedModelFilePath(copy.get(), ORT_TSTR("")));
  Check(Ort().DisableProfiling(copy.get()));
  Check(Ort().DisableCpuMemArena(copy.get()));
  Check(Ort().SetSessionGraphOptimizationLevel(copy.get(), ORT_DISABLE_ALL));
  Check(Ort().SetSessionExecutionMode(copy.get(), ORT_SEQUENTIAL));
  Check(Ort().SetIntraOpNumThreads(copy.get(), 1));
  Check(Ort().SetSessionLogSeverityLevel(copy.get(), ORT_LOGGING_LEVEL_FATAL));
  return copy;
}

}  // namespace

Owned<OrtSessionOptions> CopyOf(const OrtSessionOptions* options) {
  return {Get<OrtSessionOptions*>(Ort().CloneSessionOptions, options), Ort().ReleaseSessionOptions};
}

std::set<std::string> ReplacedAmong(const OrtSessionOptions* options,
                                    const std::set<std::string>& names) {
  const Owned<OrtMemoryInfo> host(
      Get<OrtMemoryInfo*>(Ort().CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault),
      Ort().ReleaseMemoryInfo);
  float number = 0;
  const Owned<OrtValue> scalar(
      Get<OrtValue*>(Ort().CreateTensorWithDataAsOrtValue, host.get(), &number, sizeof number,
                     nullptr, 0, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT),
      Ort().ReleaseValue);
  // No call lists the replacements, but ORT refuses to take one name twice.
  const Owned<OrtSessionOptions> probe = CopyOf(options);
  std::set<std::string> replaced;
  for (const std::string& name : names) {
    OrtStatus* refusal = Ort().AddInitializer(probe.get(), name.c_str(), scalar.get());
    Ort().ReleaseStatus(refusal);
    if (refusal) replaced.insert(name);
  }
  return replaced;
}

Replacements::Replacements(const OrtSessionOptions* options, const std::set<std::string>& names) {
  for (const std::string& name : ReplacedAmong(options, names)) found_[name] = {};
  if (found_.empty()) return;
  try {
    Read(options);
  } catch (const Error& error) {
    for (auto& entry : found_) entry.second = {std::nullopt, error.what()};
  }
}

void Replacements::Read(const OrtSessionOptions* options) {
  std::vector<const char*> names;
  for (const auto& entry : found_) names.push_back(entry.first.c_str());
  const std::string model = ModelOfWeights(names);
  // A process has one environment, so this is the caller's.
  const Owned<OrtEnv> environment(
      Get<OrtEnv*>(Ort().CreateEnv, ORT_LOGGING_LEVEL_WARNING, "epforge"), Ort().ReleaseEnv);
  const Owned<OrtSession> session(
      Get<OrtSession*>(Ort().CreateSessionFromArray, environment.get(), model.data(), model.size(),
                       QuietCopyOf(options).get()),
      Ort().ReleaseSession);
  std::vector<OrtValue*> outputs(names.size());
  Check(Ort().Run(session.get(), nullptr, nullptr, nullptr, 0, names.data(), names.size(),
                  outputs.data()));
  for (OrtValue* output : outputs) tensors_.emplace_back(output, Ort().ReleaseValue);
  for (size_t i = 0; i < names.size(); ++i) {
    TensorView view = ViewOf(outputs[i]);
    if (view.shape != kPlaceholderShape) found_[names[i]].content = std::move(view);
  }
}

const Replacements::Replacement* Replacements::Find(const std::string& name) const {
  const auto found = found_.find(name);
  return found == found_.end() ? nullptr : &found->second;
}

}  // namespace epforge
