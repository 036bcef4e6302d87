#include "ort/constants.h"

#include "ort/model.h"

namespace epforge {
namespace {

std::map<std::string, int> CountReaders(const std::vector<const OrtGraph*>& graphs) {
  std::map<std::string, int> readers;
  for (const OrtGraph* graph : graphs) {
    for (const OrtNode* node : NodesOf(graph)) {
      for (const OrtValueInfo* input : InputsOf(node)) {
        if (input) ++readers[Get<const char*>(Ort().GetValueInfoName, input)];
      }
    }
  }
  return readers;
}

std::set<std::string> NamesOf(const std::map<std::string, int>& readers) {
  std::set<std::string> names;
  for (const auto& entry : readers) names.insert(names.end(), entry.first);
  return names;
}

// ORT cannot give a subgraph an outer constant that lies in an external file.
std::optional<TensorView> InitializerOf(const OrtValueInfo* info) {
  const OrtValue* content = nullptr;
  Ort().ReleaseStatus(Ort().ValueInfo_GetInitializerValue(info, &content));
  if (!content) return std::nullopt;
  return ViewOf(content);
}

}  // namespace

int WeightNumbers::Of(const std::string& name, const TensorView& content) {
  std::string key = Text(Name(content.type), content.shape);
  if (has_subgraphs_) {
    const size_t bytes = BytesOf(content.type, ElementCount(content.shape));
    Append(key, std::hash<std::string_view>()({static_cast<const char*>(content.data), bytes}));
  }
  return numbers_.emplace(Text(key, " ", name), numbers_.size()).first->second;
}

int WeightNumbers::OfDerived(const std::string& recipe) {
  return numbers_.emplace(Text("= ", recipe), numbers_.size()).first->second;
}

ModelConstants::ModelConstants(const std::vector<const OrtGraph*>& graphs,
                               const OrtSessionOptions* options, bool on_host,
                               WeightNumbers* numbers)
    : readers_(CountReaders(graphs)),
      replacements_(options, NamesOf(readers_)),
      on_host_(on_host),
      numbers_(numbers) {}

ModelConstants::Entry ModelConstants::Read(const OrtValueInfo* info, const Value& declared) {
  if (!TypeSet{kImportedTypes, kNibbles}.Has(declared.type)) return {};
  const std::string name = Get<const char*>(Ort().GetValueInfoName, info);
  const bool constant = Get<bool>(Ort().ValueInfo_IsConstantInitializer, info);
  const Replacements::Replacement* replacement = replacements_.Find(name);
  Entry entry;
  std::optional<TensorView> content;
  if (!replacement) {
    if (constant) content = InitializerOf(info);
  } else if (constant && replacement->content) {
    content = replacement->content;
    entry.replaced = true;
    if (content->type != declared.type || content->shape != declared.shape) {
      entry.obstacle = Text("add_initializer gives '", name, "' another type or shape");
      content.reset();
    }
  } else if (!on_host_ && (replacement->content || !replacement->failure.empty())) {
    // As an input, the model's own value would arrive on the device.
    entry.obstacle =
        Text("ONNX Runtime gives the value of '", name, "' from add_initializer only to the CPU: ",
             constant ? replacement->failure : "it is also an input of the model");
  }
  if (content) entry.constant = ConstantOf(name, *content);
  entry.withheld = constant && !content;
  return entry;
}

Value ModelConstants::ConstantOf(const std::string& name, const TensorView& content) {
  Value value{content.type, content.shape, true, nullptr, content.data};
  if (ElementCount(content.shape) <= kMaxHostElements) {
    value.host = std::make_shared<const HostTensor>(content.type, content.shape, content.data);
    value.initializer = value.host->bytes().data();
  }
  if (!numbers_) return value;
  const auto [numbered, is_new] = numbered_.try_emplace(name);
  if (is_new) numbered->second = numbers_->Of(name, content);
  value.weight = numbered->second;
  const auto readers = readers_.find(name);
  value.has_several_readers = readers != readers_.end() && readers->second > 1;
  return value;
}

}  // namespace epforge
