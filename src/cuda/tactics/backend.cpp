// The GPU as the planner sees it: gathers the families' offers, and compiles the chosen ones.
#include <map>

#include "base/failure.h"
#include "base/units.h"
#include "cuda/tactics/compiler.h"
#include "cuda/tactics/families.h"
#include "cuda/tactics/needs.h"
#include "cuda/tactics/pooled_conv.h"

namespace tare::cuda {
namespace {

const std::initializer_list<Family> kFamilies = {
    offer_wgmma, offer_mma_stem, offer_mma_attention, offer_window, offer_row_norm,
};

// Tells problems apart well enough to remember that a kernel did not compile cleanly.
std::string signature(const Problem& problem) {
  std::string all = fmt::format("{} {}", problem.op->name(), problem.epilogue.text());
  for (int view = 0; view < problem.scratch_view(); ++view) {
    const Strided& tensor = problem.view(view);
    all += fmt::format(" {} {}", name_of(tensor.type), text(tensor.shape));
  }
  return all;
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const BackendOptions& options)
      : target_(options.target), compiler_(options) {}

  void rewrite(Graph& graph) const override { fuse_pooling(graph, target_); }

  Needs needs(const Graph& graph, const Node& node) const override {
    return needs_of(graph, node, target_);
  }

  std::vector<Tactic> tactics(const Problem& problem) override {
    Offers offers;
    for (const Family family : kFamilies) family(problem, target_, offers);
    const auto kept = std::make_shared<const Problem>(problem);
    const std::string id = rejected_.empty() ? "" : signature(problem);
    std::vector<Tactic> all;
    for (Offer& offer : offers) {
      Tactic& tactic = all.emplace_back(std::move(offer.tactic));
      if (!tactic.declined.empty()) continue;
      if (const auto found = rejected_.find({tactic.name, id}); found != rejected_.end()) {
        tactic.declined = found->second;
        continue;
      }
      tactic.call = [this, kept, name = tactic.name, make = std::move(offer.kernel)] {
        return admit(make(*kept), {name, signature(*kept)});
      };
    }
    return all;
  }

  int64_t code_estimate() const override { return 24 * kKiB; }

  bool finish(Program& program) override {
    // Only the kernels that the program uses, numbered in its order.
    std::map<int, int> numbers;
    std::vector<std::string> sources;
    for (Step& step : program.steps) {
      if (auto* call = std::get_if<CudaCall>(&step.call)) {
        const auto [entry, fresh] = numbers.emplace(call->code, sources.size());
        if (fresh) sources.push_back(*kernels_[call->code].source);
        call->code = entry->second;
      }
    }
    std::vector<Compiler::Output> outputs = compiler_.compile(sources);
    bool clean = true;
    for (const auto& [kernel, number] : numbers) {
      if (outputs[number].rejected.empty()) continue;
      for (const Use& use : kernels_[kernel].uses) rejected_[use] = outputs[number].rejected;
      clean = false;
    }
    program.code.clear();
    for (Compiler::Output& output : outputs) program.code.push_back(std::move(output.code));
    program.builder += ", " + compiler_.version();
    return clean;
  }

 private:
  using Use = std::pair<std::string, std::string>;  // a tactic's name, a problem's signature
  struct Known {
    const std::string* source;
    std::vector<Use> uses = {};
  };

  CudaCall admit(Kernel kernel, Use use) {
    const auto [entry, fresh] = numbers_.emplace(std::move(kernel.source), kernels_.size());
    if (fresh) kernels_.push_back({&entry->first});
    kernels_[entry->second].uses.push_back(std::move(use));
    kernel.call.code = entry->second;
    kernel.call.starts_early = target_.gpu.sm >= 90;
    return std::move(kernel.call);
  }

  Target target_;
  Compiler compiler_;
  std::map<std::string, int> numbers_;  // of kernels_, by source
  std::vector<Known> kernels_;
  std::map<Use, std::string> rejected_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const BackendOptions& options) {
  return std::make_unique<CudaBackend>(options);
}

}  // namespace tare::cuda
