#include "probe.h"

#include <utility>

#include "graph/log.h"
#include "graph/text.h"
#include "kernels/packed_matrix.h"
#include "kernels/registry.h"
#include "samples.h"

namespace epforge::cann {
namespace {

// Plans ask about ever new shapes, so what is remembered has a limit.
constexpr size_t kMaxRemembered = 1 << 14;
// Enough of a cache to reach into its second bucket.
constexpr int64_t kCachedRows = 300;

// An operator's first phase only notes addresses. These lie apart, and hold nothing.
class Nowhere final : Scratch, Workers {
 public:
  explicit Nowhere(size_t values) {
    while (values_.size() < values) values_.push_back(Take(0));
  }

  const Addresses& addresses() const { return addresses_; }
  void* Take(size_t) override { return reinterpret_cast<void*>(++count_ << 40); }

 private:
  void* Workspace(size_t) override { return Take(0); }
  void Run(size_t, Task, void*) const override {}

  uintptr_t count_ = 0;
  std::vector<void*> values_;
  const Step step_{values_, *this, Take(0), *this};
  const Addresses addresses_{step_, Take(0)};
};

std::vector<Occasion> OccasionsOf(const Operation& sample, bool captures) {
  const Graph& graph = sample.graph;
  const Op& op = sample.op();
  if (!Is(op, kHasSpans)) return {{}};
  const bool appends = op.kind == OpKind::kAppend;
  const Shape& rows = graph.ShapeOf(op.inputs[appends ? 1 : 0]);
  const Shape& past = graph.ShapeOf(op.inputs[appends ? 0 : 1]);
  const Shape& cache = appends ? graph.ShapeOf(op.output) : past;
  const int64_t start = past == cache ? std::min(cache[2] - rows[2], kCachedRows) : past[2];
  const std::vector<Span> spans(rows[0], {start, start + rows[2]});
  std::vector<Occasion> occasions{{spans}};
  if (appends && past == cache) occasions.push_back({spans, /*is_in_place=*/true});
  if (captures && past == cache) occasions.push_back({spans, appends, /*is_for_capture=*/true});
  return occasions;
}

}  // namespace

void Probe::Check(const Graph& graph, const Op& op) {
  const Graph question = Question(graph, op);
  const size_t key = std::hash<std::string>()(Print(question));
  const std::lock_guard lock(mutex_);
  auto found = objections_.find(key);
  if (found == objections_.end()) {
    if (objections_.size() >= kMaxRemembered) objections_.clear();
    if (taken_.size() >= kMaxRemembered) taken_.clear();
    found = objections_.emplace(key, Ask(question)).first;
  }
  if (found->second.empty()) return;
  if (!std::exchange(has_warned_, true)) {
    LogWarning(Text("This CANN refuses a call, so some nodes run in parts or on the CPU. "
                    "`epforge explain` lists the latter. ",
                    found->second)
                   .c_str());
  }
  Refuse(Cause::kLibrary, "this CANN refuses it: ", found->second);
}

std::string Probe::Ask(const Graph& question) try {
  const auto binding = npu_.Bind();
  if (!objection_to_basics_) objection_to_basics_ = AskAboutBasics();
  if (!objection_to_basics_->empty()) return *objection_to_basics_;
  if (chip_.is_float16_chip() && Multiplies(question.ops[0])) {
    if (!objection_to_products_) objection_to_products_ = AskAboutProducts();
    if (!objection_to_products_->empty()) return *objection_to_products_;
  }
  return AskAbout(question);
} catch (const std::exception& error) {
  // That is no verdict on the operation. If the failure lasts, a run reports it.
  LogWarning(Text("Cannot ask CANN about an operation: ", error.what()).c_str());
  return "";
}

// Any kernel may copy or fill, at sizes that no sample has.
std::string Probe::AskAboutBasics() {
  const Nowhere nowhere(2);
  const Tensor source({0}, DataType::kFloat, {64});
  const Tensor target({1}, DataType::kFloat, {64});
  const std::string objection =
      AskAbout(TypedCall(ACLNN(InplaceFillScalar), target, Real(0)), nowhere.addresses());
  if (!objection.empty()) return objection;
  return AskAbout(TypedCall(ACLNN(InplaceCopy), target, source), nowhere.addresses());
}

// A chip that multiplies in float16 chooses among several ways, by a product's size and by whether
// its weight was packed. The exact ones call all the operators that any of them does.
std::string Probe::AskAboutProducts() {
  Options defaults({});
  Chip exact(chip_.name(), defaults);
  constexpr int64_t kSide = 32;
  const std::vector<float> ones(kSide * kSide, 1);
  Nowhere nowhere(0);
  Operation packed = ProductOf(3, kSide);
  packed.graph.ops[0].packed = {
      1, PackMatrix({ones.data(), DataType::kFloat, kSide, kSide, /*is_turned=*/false}, exact,
                    [&](const void*, size_t) { return nowhere.Take(0); })};
  for (const Operation& sample : {ProductOf(1, kSide), ProductOf(512, 512), packed}) {
    std::string objection = AskAbout(sample, {}, exact);
    if (!objection.empty()) return objection;
  }
  return "";
}

std::string Probe::AskAbout(const Graph& question) {
  if (lacks_kernels_) return "";
  for (const Operation& sample : SamplesOf(question)) {
    const size_t key = std::hash<std::string>()(Text(Print(sample.graph), sample.reports_indices));
    if (taken_.count(key)) continue;
    for (const Occasion& occasion : OccasionsOf(sample, captures_)) {
      std::string objection = AskAbout(sample, occasion, chip_);
      if (!objection.empty()) return objection;
    }
    taken_.insert(key);
  }
  return "";
}

std::string Probe::AskAbout(const Operation& sample, const Occasion& occasion, Chip& chip) {
  Program program;
  try {
    program = Describe(sample, chip, occasion);
  } catch (const Error&) {
    // It is no matter for CANN. If the model's shapes are as wrong, its run says why.
    return "";
  }
  const Nowhere nowhere(sample.graph.values.size());
  for (const auto& call : program.calls) {
    std::string objection = AskAbout(*call, nowhere.addresses());
    if (objection.empty()) continue;
    if (!program.HasOtherWayFor(*call)) return objection;
    const bool lacked_convolution = chip.lacks_exact_convolution;
    const uint32_t refused_shortcuts = chip.refused_shortcuts;
    program.on_rejection();
    if (AskAbout(sample, occasion, chip).empty()) return "";
    // The other way is no better, so the nodes that were accepted keep theirs.
    chip.lacks_exact_convolution = lacked_convolution;
    chip.refused_shortcuts = refused_shortcuts;
    return objection;
  }
  return "";
}

std::string Probe::AskAbout(const AnyCall& call, const Addresses& addresses) {
  const size_t key = call.Hash();
  if (lacks_kernels_ || taken_.count(key)) return "";
  Arguments arguments(addresses);
  const Prepared prepared = call.Prepare(arguments);
  if (prepared.status == ACL_SUCCESS) {
    Discard(prepared.executor);
    taken_.insert(key);
    return "";
  }
  const std::string objection = DescribeCode(call.function.FirstPhase(), prepared.status);
  lacks_kernels_ = prepared.status == kNoKernelsPath || prepared.status == kNoKernelsPackage ||
                   (prepared.status == kNoKernel && !objection_to_basics_);
  return lacks_kernels_ ? "" : objection;
}

}  // namespace epforge::cann
