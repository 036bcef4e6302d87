#include "exec/restoring.h"

#include <algorithm>

#include "compiled/graph_coding.h"
#include "compiled/soundness.h"
#include "exec/packed_forms.h"
#include "exec/storage.h"
#include "ops/definition.h"
#include "passes/decompose.h"

namespace epforge {
namespace {

void CheckTarget(Decoder made_for, const Target& target) {
  if (const std::string provider = made_for.Word(); provider != target.provider) {
    FailUnsuited("was made by ", provider, ", and this is ", target.provider);
  }
  if (const std::string architecture = made_for.Word(); architecture != target.architecture) {
    FailUnsuited("was made for another machine: for ", architecture, ", and this is ",
                 target.architecture);
  }
  if (const std::string options = made_for.Word(); options != target.options) {
    FailUnsuited("was made with the provider options '", options, "', and this session has '",
                 target.options, "'");
  }
  made_for.Finish();
}

// All that the operations which share a packed form must have in common.
std::string SignatureOf(const Graph& graph, const Op& op, const Packing& packing) {
  std::string text = Text(Name(op.kind), " ", packing.form);
  for (int64_t i = 1; i <= packing.count; ++i) {
    text += Text(" ", Name(graph.TypeOf(op.inputs[i])), graph.ShapeOf(op.inputs[i]));
  }
  return text;
}

class Restorer {
 public:
  Restorer(ArchiveReader& archive, Backend& backend, const WeightNumbering& numbering)
      : archive_(archive),
        backend_(backend),
        packer_(dynamic_cast<PackedForms*>(&backend)),
        numbering_(numbering) {}

  void Next(const std::multiset<std::string>& wanted,
            std::multimap<std::string, RestoredPartition>& partitions) {
    Decoder decoder(archive_.TakeText("PART"));
    const std::string name = decoder.Word();
    if (!names_.insert(name).second) FailDamaged("two partitions have one name");
    const std::string label = decoder.Word();
    Graph graph = DecodeGraph(decoder);
    std::vector<bool> determines_shapes;
    for (size_t i = 0; i < graph.inputs.size(); ++i) determines_shapes.push_back(decoder.Flag());
    decoder.Finish();

    Check(graph);
    ReadConstants(graph);
    CheckAccepted(graph);
    for (Op& op : graph.ops) {
      op.packed = op.packed.count > 0 ? FormOf(graph, op) : PackedInputs();
    }
    if (packer_ && archive_.IsAt("tune")) packer_->RestoreChoices(archive_.TakeText("tune"));
    for (size_t left = wanted.count(name); left > 0; --left) {
      Loaded loaded{graph, determines_shapes, nullptr};
      loaded.weights = Naming(label, [&] { return backend_.Load(loaded.graph); });
      // A plan gets the handles from the weights, as for any partition.
      for (Op& op : loaded.graph.ops) op.packed = {};
      partitions.emplace(name, RestoredPartition{label, std::move(loaded)});
    }
  }

 private:
  struct Form {
    int64_t handle;
    std::string signature;
  };

  static void Check(const Graph& graph) {
    for (const Op& op : graph.ops) {
      const Definition& definition = Define(op.kind);
      if (definition.infer || definition.decompose) continue;
      FailUnsuited("has ", op.node, ", which this reduced build cannot run");
    }
    try {
      CheckSoundness(graph);
    } catch (const std::exception& error) {
      FailDamaged(error.what());
    }
  }

  // The vendor's library may be another than at the compilation.
  void CheckAccepted(Graph& graph) const {
    for (const Op& op : graph.ops) {
      try {
        if (op.on_host) continue;
        op.quantized&& packer_ ? packer_->CheckQuantized(graph, op)
                               : CheckWithParts(graph, op, backend_);
      } catch (const std::exception& error) {
        FailUnsuited("has ", op.node, ", which cannot run here: ", error.what());
      }
    }
  }

  void ReadConstants(Graph& graph) {
    for (Value& value : graph.values) {
      if (value.host) value.initializer = value.host->bytes().data();
      if (value.weight == kNoWeight) continue;
      // With its size in the number, no weight can stand in for a larger one.
      value.weight = numbering_(Text(value.weight, Name(value.type), *value.shape));
    }
    for (ValueId id : graph.inputs) graph.values[id].initializer = nullptr;
    for (ValueId id : LargeConstantsOf(graph)) {
      Value& value = graph.values[id];
      if (!contents_.count(value.weight) || value.weight == kNoWeight) {
        archive_.Expect("DATA", graph.BytesOf(id));
        char* content = blocks_.emplace_back(host_->Take(graph.BytesOf(id))).get();
        archive_.Take("DATA", content, graph.BytesOf(id));
        contents_[value.weight] = content;
      }
      value.initializer = contents_[value.weight];
    }
    for (const Op& op : graph.ops) {
      const auto is_missing = [&](ValueId id) { return !graph.ContentOf(id); };
      if (op.kind == OpKind::kBlockMatMul && op.packed.count == 0 &&
          std::any_of(op.inputs.begin() + 1, op.inputs.end(), is_missing)) {
        FailDamaged(op.node, " lacks its weights");
      }
    }
  }

  PackedInputs FormOf(const Graph& graph, const Op& op) {
    const auto packing = packer_ ? packer_->SavedPackingOf(graph, op) : std::nullopt;
    const size_t number = op.packed.handle;
    if (!packing || packing->count != op.packed.count || number > forms_.size()) {
      FailDamaged(op.node, " cannot have these packed weights");
    }
    const std::string signature = SignatureOf(graph, op, *packing);
    if (number == forms_.size()) {
      const int64_t handle = Naming(op.node, [&] { return packer_->Restore(graph, op, archive_); });
      forms_.push_back({handle, signature});
    }
    if (forms_[number].signature != signature) {
      FailDamaged(op.node, " has the packed weights of another kind of node");
    }
    return {packing->count, forms_[number].handle};
  }

  ArchiveReader& archive_;
  Backend& backend_;
  PackedForms* const packer_;
  const WeightNumbering& numbering_;
  // Later partitions may read the same constants, so these last until all are loaded.
  const std::unique_ptr<Storage> host_ = CreateHostStorage();
  std::vector<Block> blocks_;
  std::map<int, const void*> contents_;
  std::vector<Form> forms_;
  std::set<std::string> names_;
};

}  // namespace

std::multimap<std::string, RestoredPartition> RestorePartitions(
    ArchiveReader& archive, const std::multiset<std::string>& wanted, Backend& backend,
    const Target& target, const WeightNumbering& numbering) {
  CheckTarget(Decoder(archive.TakeText("TRGT")), target);
  Restorer restorer(archive, backend, numbering);
  std::multimap<std::string, RestoredPartition> partitions;
  while (archive.IsAt("PART")) restorer.Next(wanted, partitions);
  archive.Finish();
  for (auto& entry : partitions) {
    for (Value& value : entry.second.loaded.graph.values) value.initializer = nullptr;
  }
  return partitions;
}

}  // namespace epforge
