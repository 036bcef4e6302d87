#include "ort/compilation.h"

#include <utility>

#include "ort/identity.h"

namespace epforge {
namespace {

// An ONNX file ends at 2 GiB, and the rest of the model needs some room too.
constexpr size_t kMaxEmbeddedBytes = size_t{2000} << 20;

std::string ArchitectureOf(const Device& device) {
  const DeviceInfo info = device.Info();
  return info.architecture.empty() ? info.chip : info.architecture;
}

std::string InfoFor(uint32_t version, const Device& device) {
  return Text("epforge format ", version, " for ", ArchitectureOf(device));
}

// By ORT's convention, it is named after the compiled model and the provider.
Path SideFileStem(Path compiled, const Path& source) {
  if (compiled.empty() && source.empty()) {
    Fail("A compiled model that has no path cannot have a side file. Embed its data, with ",
         "ep.context_embed_mode=1, or give the session entry ep.context_file_path.");
  }
  if (compiled.empty()) compiled = Path(source).replace_extension() += "_ctx.onnx";
  return compiled.replace_extension() += Text("_", kIdentity.name);
}

}  // namespace

ContextSettings::ContextSettings(const OrtSessionOptions* options) {
  const Owned<OrtKeyValuePairs> entries(
      Get<OrtKeyValuePairs*>(Ort().GetSessionOptionsConfigEntries, options),
      Ort().ReleaseKeyValuePairs);
  const auto entry = [&](const char* key) -> std::string {
    const char* value = Ort().GetKeyValue(entries.get(), key);
    return value ? value : "";
  };
  compiles = entry("ep.context_enable") == "1";
  embeds = entry("ep.context_embed_mode") == "1";
  keeps_functions = entry("session.disable_aot_function_inlining") == "1";
  path = std::filesystem::u8path(entry("ep.context_file_path"));
}

Path PathOf(const OrtGraph* graph) {
  return Get<const ORTCHAR_T*>(Ort().Graph_GetModelPath, graph);
}

std::string CompatibilityInfo(const Device& device) { return InfoFor(kArchiveVersion, device); }

OrtCompiledModelCompatibility JudgeCompatibility(const std::string& info, const Device& device) {
  for (uint32_t version = 1; version <= kArchiveVersion; ++version) {
    if (info == InfoFor(version, device)) return OrtCompiledModelCompatibility_EP_SUPPORTED_OPTIMAL;
  }
  return OrtCompiledModelCompatibility_EP_UNSUPPORTED;
}

Target TargetOf(const Device& device, const Backend& backend, const std::string& given_options) {
  return {kIdentity.provider_name, ArchitectureOf(device),
          backend.CompiledOptions().value_or(given_options)};
}

Compilation::Compilation(const ContextSettings& settings, const Path& source,
                         const Backend& backend, const Target& target)
    : file_(settings.embeds
                ? nullptr
                : std::make_unique<SideFileWriter>(SideFileStem(settings.path, source))),
      archive_([this](const void* data, size_t bytes) { Write(data, bytes); }),
      saver_(archive_, backend, target) {}

void Compilation::Write(const void* data, size_t bytes) {
  if (file_) return file_->Write(data, bytes);
  if (embedded_.size() + bytes > kMaxEmbeddedBytes) {
    throw NamedError(Text("The compiled model needs over ", kMaxEmbeddedBytes >> 20, " MiB, which ",
                          "an ONNX file cannot embed. Use a side file: ep.context_embed_mode=0."));
  }
  embedded_.append(static_cast<const char*>(data), bytes);
}

void Compilation::Save(const OrtNode* fused, const std::string& label, const Loaded& partition) {
  saver_.Save(Text(fused_.size()), label, partition);
  fused_.push_back(fused);
}

std::vector<Owned<OrtNode>> Compilation::Finish(std::set<std::string> weights) {
  const Seal seal = archive_.Finish();
  const std::string file_name = file_ ? file_->Close(seal.checksum) : "";
  std::vector<Owned<OrtNode>> nodes;
  for (const OrtNode* fused : fused_) {
    std::string content = file_ ? file_name : std::exchange(embedded_, {});
    nodes.push_back(CreateContextNode(fused, {Text(nodes.size()), seal, !file_, std::move(content)},
                                      std::exchange(weights, {})));
  }
  return nodes;
}

}  // namespace epforge
