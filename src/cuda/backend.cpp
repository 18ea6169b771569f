// The GPU as the planner sees it: gathers the families' offers, and compiles the chosen ones.
#include <algorithm>
#include <map>
#include <utility>

#include "base/failure.h"
#include "base/units.h"
#include "cuda/ops/gemm/resampled_conv.h"
#include "cuda/ops/gemm/stem/patch_embedding.h"
#include "cuda/ops/needs.h"
#include "cuda/tune/tuner.h"
#include "plan/lower/custom.h"

namespace tare::cuda {
namespace {

// Fusions that only wgmma can run must not stand in the way of a family that was asked for.
bool allows_wgmma(const BackendOptions& options) {
  const std::vector<std::string>& wanted = options.tuning.patterns;
  return wanted.empty() || std::any_of(wanted.begin(), wanted.end(),
                                       [](auto& pattern) { return pattern.starts_with("wgmma"); });
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const BackendOptions& options)
      : target_(options.target), compiler_(options), with_wgmma_(allows_wgmma(options)) {
    if (!options.tuning.file.empty()) tuner_.emplace(options);
  }

  void rewrite(Graph& graph) const override {
    flatten_patches(graph, target_);
    fuse_resampling(graph, target_, with_wgmma_);
  }

  Needs needs(const Graph& graph, const Node& node) const override {
    if (node.op->as<ops::Custom>()) return custom_needs(graph, node);
    return needs_of(graph, node, target_);
  }

  std::vector<Tactic> tactics(const Problem& problem) override {
    if (problem.op->as<ops::Custom>()) return {custom_tactic(problem, target_)};
    const auto kept = std::make_shared<const Problem>(problem);
    const std::string id = rejected_.empty() && !tuner_ ? "" : describe(problem);
    std::vector<Tactic> all;
    for (Offer& offer : all_offers(problem, target_)) {
      Tactic& tactic = all.emplace_back(std::move(offer.tactic));
      if (const auto found = rejected_.find({tactic.name, id}); found != rejected_.end()) {
        tactic.declined = found->second;
      }
      if (!tactic.declined.empty()) continue;
      tactic.call = [this, kept, name = tactic.name, make = std::move(offer.kernels)] {
        const auto used = problems_.emplace(describe(*kept), kept).first;
        CudaCalls calls;
        for (Kernel& kernel : make(*kept))
          calls.push_back(admit(std::move(kernel), {name, used->first}));
        return calls;
      };
    }
    if (tuner_) tuner_->apply(id, all);
    return all;
  }

  int64_t code_estimate() const override { return 24 * kKiB; }

  bool finish(Program& program) override {
    const Problems problems = std::exchange(problems_, {});
    if (tuner_ && tuner_->measure(problems, program, compiler_)) return false;

    // Only the kernels that the program uses, numbered in its order.
    std::map<int, int> numbers;
    std::vector<std::string> sources;
    for (Step& step : program.steps) {
      auto* calls = std::get_if<CudaCalls>(&step.call);
      if (calls == nullptr) continue;
      for (CudaCall& call : *calls) {
        const auto [entry, fresh] = numbers.emplace(call.code, sources.size());
        if (fresh) sources.push_back(*kernels_[call.code].source);
        call.code = entry->second;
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
  using Use = std::pair<std::string, std::string>;  // a tactic's name, a problem's description
  struct Known {
    const std::string* source;
    std::vector<Use> uses = {};
  };

  CudaCall admit(Kernel kernel, Use use) {
    const auto [entry, fresh] = numbers_.emplace(std::move(kernel.source), kernels_.size());
    if (fresh) kernels_.push_back({&entry->first});
    kernels_[entry->second].uses.push_back(std::move(use));
    kernel.call.code = entry->second;
    kernel.call.starts_early = starts_early(target_.gpu);
    return std::move(kernel.call);
  }

  Target target_;
  Compiler compiler_;
  bool with_wgmma_;
  std::optional<Tuner> tuner_;
  Problems problems_;                   // whose calls were made since the last finish()
  std::map<std::string, int> numbers_;  // of kernels_, by source
  std::vector<Known> kernels_;
  std::map<Use, std::string> rejected_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const BackendOptions& options) {
  return std::make_unique<CudaBackend>(options);
}

}  // namespace tare::cuda
