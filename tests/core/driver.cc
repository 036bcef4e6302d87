// usage: core_driver [-KIND]... [type-cause] STEP... < GRAPH
//
// Applies each step to the graph, and prints the result. The backend lacks each KIND. A failure is
// printed to standard error, with the status 1.

#include <algorithm>
#include <iostream>
#include <map>
#include <sstream>

#include "exec/partition.h"
#include "graph/log.h"
#include "graph/text.h"
#include "graph/verify.h"
#include "import/import_node.h"
#include "import/registry.h"
#include "passes/decompose.h"
#include "passes/elementwise.h"
#include "passes/folding.h"
#include "passes/host.h"
#include "passes/layout.h"
#include "passes/memory.h"
#include "passes/repeats.h"
#include "passes/specialize.h"
#include "passes/uses.h"
#include "toy_backend.h"

namespace epforge {

void LogWarning(const char* message) noexcept { std::cerr << message << '\n'; }
void LogError(const char* message) noexcept { std::cerr << message << '\n'; }

namespace {

void ImportTwice(Builder& b) { b.SetOutput(b.Emit(OpKind::kAdd, {b.Input(0), b.Input(0)})); }

constexpr Importer kImporters[] = {
    {"test.domain:Twice", OpKind::kAdd, ImportTwice},
    {"test.domain:Undeclared", OpKind::kMul, ImportTwice},
};
const ImporterRegistration kRegistration(kImporters);

std::vector<std::string> Split(const std::string& text, char separator) {
  std::istringstream stream(text);
  std::vector<std::string> parts;
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

int NumberOf(const std::string& recipe) {
  static std::map<std::string, int> numbers;
  return numbers.emplace(recipe, 100 + numbers.size()).first->second;
}

struct NoWorkers final : Workers {
  void Run(size_t, Task, void*) const override {}
};

class Driver {
 public:
  Driver(const std::string& text, KindSet lacking, Cause cause)
      : graph_(Parse(text, names_)), backend_(CreateToyBackend(lacking, cause, counts_)) {}

  void Take(const std::string& step) {
    const std::vector<std::string> words = Split(step, '=');
    const FusionTest accepts = [&](const Graph& graph, const Op& op) {
      return backend_->Accepts(graph, op);
    };
    const std::map<std::string, std::function<void()>> steps{
        {"verify", [&] { VerifyAll(Phase::kLoaded); }},
        {"verify-planned", [&] { VerifyAll(Phase::kPlanned); }},
        {"import", [&] { Import(Split(words.at(1), ',')); }},
        {"check", [&] { Check(); }},
        {"decompose", [&] { Decompose(graph_, *backend_); }},
        {"adapt",
         [&] {
           Adapt(graph_, *backend_);
           RemoveUnusedOps(graph_);
         }},
        {"constants", [&] { folder_.Fold(graph_); }},
        {"host", [&] { PlaceOnHost(graph_, *backend_); }},
        {"fold", [&] { Fold(graph_, accepts); }},
        {"resolve", [&] { Resolve(graph_, *backend_); }},
        {"specialize", [&] { Specialize(graph_, *backend_); }},
        {"epilogues", [&] { FuseEpilogues(graph_, accepts); }},
        {"activations", [&] { FuseActivations(graph_, accepts); }},
        {"repeats", [&] { RemoveRepeats(graph_); }},
        {"sums", [&] { FuseSums(graph_, accepts); }},
        {"chains", [&] { FuseChains(graph_, accepts); }},
        {"layout", [&] { ToChannelsLast(graph_); }},
        {"memory", [&] { ShowMemory(); }},
        {"bytes", [&] { ShowBytes(); }},
        {"sizes", [&] { ShowSizes(std::stoi(words.at(1))); }},
        {"run", [&] { Run(Split(words.at(1), ',')); }},
        {"print", [&] { std::cout << Print(graph_, names_); }},
    };
    steps.at(words.at(0))();
  }

 private:
  void VerifyAll(Phase phase) const {
    Verify(graph_, phase);
    VerifyOperations(graph_, phase == Phase::kPlanned);
  }

  // A node with these domain, type, opset and attributes, from the inputs to a new output.
  void Import(const std::vector<std::string>& words) {
    Node node;
    node.name = "node";
    node.domain = words.at(0);
    node.op_type = words.at(1);
    node.version = node.opset = std::stoi(words.at(2));
    for (size_t i = 3; i < words.size(); ++i) node.attributes[words[i]].ints = {1};
    node.inputs = graph_.inputs;
    node.outputs = graph_.outputs = {graph_.AddValue(graph_.TypeOf(graph_.inputs[0]), {})};
    ImportNode(node, graph_);
  }

  void Check() {
    for (const Op& op : graph_.ops) CheckWithParts(graph_, op, *backend_);
  }

  void ShowMemory() const {
    const MemoryLayout layout = PlanMemory(graph_, kToyRules);
    for (const auto& [id, offset] : layout.offsets)
      std::cout << names_[id] << ' ' << offset << '\n';
    std::cout << "arena " << layout.arena_bytes << '\n';
  }

  void ShowBytes() const {
    for (const uint8_t byte : graph_.HostOf(0).bytes()) std::cout << int{byte} << ' ';
  }

  static void ShowSizes(int number) {
    const auto type = static_cast<DataType>(number);
    std::cout << BytesOf(type, 3) << ' ' << std::flush << SizeOf(type);
  }

  // Once for each length, which every unknown extent takes. Each input counts up from 0.
  void Run(const std::vector<std::string>& lengths) {
    Partition partition(Load(graph_, *backend_, NumberOf), backend_,
                        std::make_shared<PlanBytes>(0));
    for (const std::string& length : lengths) {
      std::vector<Value> values;
      std::vector<HostTensor> tensors;
      for (ValueId id : graph_.inputs) {
        Shape shape = graph_.ShapeOf(id);
        std::replace(shape.begin(), shape.end(), kUnknownExtent, int64_t{std::stoi(length)});
        values.push_back({graph_.TypeOf(id), shape, false, nullptr});
        HostTensor& tensor = tensors.emplace_back(graph_.TypeOf(id), shape);
        for (int64_t i = 0; i < tensor.count(); ++i) tensor.Set(i, i);
      }
      const auto [plan, variation] = partition.PlanFor(
          values, [&](size_t i) { return std::make_shared<const HostTensor>(tensors[i]); });
      for (size_t i = 0; i < graph_.outputs.size(); ++i) {
        tensors.emplace_back(graph_.TypeOf(graph_.outputs[i]), plan->OutputShape(i, variation));
      }
      std::vector<Buffer> inputs;
      std::vector<Buffer> outputs;
      for (HostTensor& each : tensors) {
        (inputs.size() < values.size() ? inputs : outputs).push_back({each.data()});
      }
      plan->Run(variation, inputs, outputs, NoWorkers());
      for (size_t k = values.size(); k < tensors.size(); ++k) {
        for (int64_t i = 0; i < tensors[k].count(); ++i) std::cout << tensors[k].Get(i) << ' ';
        std::cout << "| ";
      }
      std::cout << "prepared " << counts_.prepared << ", packed " << counts_.packed << '\n';
    }
  }

  ValueNames names_;
  ConstantFolder folder_{NumberOf};
  ToyCounts counts_;
  Graph graph_;
  const std::shared_ptr<Backend> backend_;
};

void Main(std::vector<std::string> words) {
  KindSet lacking;
  for (; words.at(0)[0] == '-'; words.erase(words.begin())) {
    const auto name = std::find(std::begin(kKindNames), std::end(kKindNames), words[0].substr(1));
    if (name == std::end(kKindNames)) throw std::invalid_argument(words[0]);
    lacking = {lacking, static_cast<OpKind>(name - std::begin(kKindNames))};
  }
  const bool by_type = words[0] == "type-cause";
  std::ostringstream text;
  text << std::cin.rdbuf();
  Driver driver(text.str(), lacking, by_type ? Cause::kType : Cause::kOperator);
  for (size_t i = by_type; i < words.size(); ++i) driver.Take(words[i]);
}

}  // namespace
}  // namespace epforge

int main(int count, char** words) {
  try {
    epforge::Main({words + 1, words + count});
    return 0;
  } catch (const epforge::Refusal& refusal) {
    std::cerr << CodeOf(refusal.cause) << ": " << refusal.what() << '\n';
  } catch (const epforge::Error& error) {
    std::cerr << error.what() << '\n';
  }
  return 1;
}
