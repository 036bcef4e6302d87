// Makes a compiled model, for ORT's ModelCompiler and for the session entry ep.context_enable.
#pragma once

#include "exec/saving.h"
#include "ort/context_node.h"
#include "ort/side_file.h"

namespace epforge {

// What a session's entries say about compiled models.
struct ContextSettings {
  explicit ContextSettings(const OrtSessionOptions* options);

  bool compiles;
  bool embeds;
  // Whether ORT spells out the model's own functions only after it has offered them.
  bool keeps_functions;
  // Of the compiled model, if the caller gave it.
  Path path;
};

// Empty for a model that was given as bytes.
Path PathOf(const OrtGraph* graph);

// What ORT keeps in a compiled model's metadata, and a device's verdict on that.
std::string CompatibilityInfo(const Device& device);
OrtCompiledModelCompatibility JudgeCompatibility(const std::string& info, const Device& device);
Target TargetOf(const Device& device, const Backend& backend, const std::string& given_options);

class Compilation {
 public:
  // `source` is the path of the model that is compiled.
  Compilation(const ContextSettings& settings, const Path& source, const Backend& backend,
              const Target& target);

  void Save(const OrtNode* fused, const std::string& label, const Loaded& partition);
  // One for each partition that was saved. The first also has `weights` as inputs.
  std::vector<Owned<OrtNode>> Finish(std::set<std::string> weights);
  // After `Finish`. It is closed, and not yet published. Null if the data is embedded.
  std::unique_ptr<SideFileWriter> TakeSideFile() { return std::move(file_); }

 private:
  void Write(const void* data, size_t bytes);

  // Null if the data is embedded.
  std::unique_ptr<SideFileWriter> file_;
  std::string embedded_;
  ArchiveWriter archive_;
  PartitionSaver saver_;
  std::vector<const OrtNode*> fused_;
};

}  // namespace epforge
