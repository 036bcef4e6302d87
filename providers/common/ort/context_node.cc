#include "ort/context_node.h"

#include <charconv>

#include "ort/identity.h"
#include "ort/model.h"

namespace epforge {
namespace {

constexpr char kDomain[] = "com.microsoft";
constexpr char kType[] = "EPContext";

// Empty for one that is absent, or of another type.
std::string BytesOf(const OrtNode* node, std::string_view name, OrtOpAttrType type) {
  for (const auto* attribute :
       GetList<const OrtOpAttr*>(Ort().Node_GetNumAttributes, Ort().Node_GetAttributes, node)) {
    if (name != Get<const char*>(Ort().OpAttr_GetName, attribute)) continue;
    // Without room ORT fails, and says how much it needs.
    size_t size = 0;
    Ort().ReleaseStatus(Ort().ReadOpAttr(attribute, type, nullptr, 0, &size));
    std::string bytes(size, '\0');
    if (size > 0) Check(Ort().ReadOpAttr(attribute, type, bytes.data(), size, &size));
    return bytes;
  }
  return {};
}

std::string TextOf(const OrtNode* node, std::string_view name) {
  return BytesOf(node, name, ORT_OP_ATTR_STRING);
}

std::string NotesOn(Seal seal) {
  return Text(std::to_string(seal.bytes), " ", std::to_string(seal.checksum));
}

Seal SealIn(const std::string& notes) {
  Seal seal;
  const char* const end = notes.data() + notes.size();
  const char* const gap = std::from_chars(notes.data(), end, seal.bytes).ptr;
  if (gap != end) std::from_chars(gap + 1, end, seal.checksum);
  if (NotesOn(seal) != notes) FailDamaged("a node lacks the size and the checksum of its data");
  return seal;
}

std::vector<const char*> NamesOf(const std::vector<const OrtValueInfo*>& values) {
  std::vector<const char*> names;
  for (const auto* value : values) names.push_back(Get<const char*>(Ort().GetValueInfoName, value));
  return names;
}

// ORT takes each, and leaves null in its place.
struct AttributeList {
  AttributeList() = default;
  AttributeList(const AttributeList&) = delete;
  ~AttributeList() {
    for (OrtOpAttr* attribute : all) Ort().ReleaseOpAttr(attribute);
  }

  void Add(const char* name, std::string_view text) {
    Check(Ort().CreateOpAttr(name, text.data(), text.size(), ORT_OP_ATTR_STRING,
                             &all.emplace_back()));
  }
  void Add(const char* name, int64_t number) {
    Check(Ort().CreateOpAttr(name, &number, 1, ORT_OP_ATTR_INT, &all.emplace_back()));
  }

  std::vector<OrtOpAttr*> all;
};

}  // namespace

bool IsContextNode(const OrtNode* node) {
  return std::string_view(kType) == Get<const char*>(Ort().Node_GetOperatorType, node) &&
         std::string_view(kDomain) == Get<const char*>(Ort().Node_GetDomain, node);
}

bool IsOurContextNode(const OrtNode* node) {
  return IsContextNode(node) && TextOf(node, "source") == kIdentity.provider_name;
}

ContextNode ReadContextNode(const OrtNode* node) {
  const bool is_embedded = BytesOf(node, "embed_mode", ORT_OP_ATTR_INT) != std::string(8, '\0');
  return {TextOf(node, "partition_name"), SealIn(TextOf(node, "notes")), is_embedded,
          TextOf(node, "ep_cache_context")};
}

Owned<OrtNode> CreateContextNode(const OrtNode* fused, const ContextNode& context,
                                 const std::set<std::string>& further) {
  AttributeList attributes;
  attributes.Add("source", kIdentity.provider_name);
  attributes.Add("ep_sdk_version", Text("epforge ", kIdentity.version));
  attributes.Add("partition_name", context.partition);
  attributes.Add("notes", NotesOn(context.seal));
  attributes.Add("embed_mode", context.is_embedded);
  attributes.Add("main_context", !context.content.empty());
  if (!context.content.empty()) attributes.Add("ep_cache_context", context.content);

  std::vector<const char*> inputs = NamesOf(InputsOf(fused));
  for (const std::string& name : further) inputs.push_back(name.c_str());
  const std::vector<const char*> outputs = NamesOf(OutputsOf(fused));
  // ORT finds the node that it replaces by the name.
  return {
      Get<OrtNode*>(Ort().GetModelEditorApi()->CreateNode, kType, kDomain,
                    Get<const char*>(Ort().Node_GetName, fused), inputs.data(), inputs.size(),
                    outputs.data(), outputs.size(), attributes.all.data(), attributes.all.size()),
      Ort().ReleaseNode};
}

}  // namespace epforge
