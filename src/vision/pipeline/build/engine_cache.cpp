#include "vision/pipeline/build/engine_cache.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "base/numbers.h"
#include "builder/budget.h"
#include "builder/builder.h"
#include "builder/targets.h"
#include "builder/together.h"
#include "cuda/compile/compiler.h"
#include "cuda/compile/kernel_cache.h"
#include "engine/accounting.h"
#include "engine/checksum.h"
#include "engine/engine_file.h"
#include "vision/pipeline/build/engine_folder.h"
#include "vision/pipeline/build/source_model.h"

namespace tare::vision {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kScaleSource =
#include "vision/scale_source.inc"
    ;
constexpr std::string_view kScoreFilterSource =
#include "vision/score_filter_source.inc"
    ;

Program program_in(const std::string& path) {
  return open_engine(std::make_shared<const File>(path), Purpose::kRun).program;
}

// The compiler has a cache of its own, but opens NVRTC to look in it.
std::string compiled_kernel(const Target& target, std::string_view text) {
  const cuda::KernelCache cache("");
  const std::string key = fmt::format("{}\n{}", target_json(target).dump(-1), text);
  if (std::optional<std::string> code = cache.find(key)) return *code;
  const std::string source(text);
  const cuda::Compiler::Output output = cuda::Compiler({target}).compile({&source, 1})[0];
  if (!output.rejected.empty()) fail("the kernel cannot be used: {}", output.rejected);
  cache.store(key, output.code.bytes);
  return output.code.bytes;
}

class EngineCache {
 public:
  explicit EngineCache(const EngineRequest& request) : request_(request), host_(request.host) {
    delivery_.engines.resize(request.configs.size());
    for (size_t i = 0; i < request.configs.size(); ++i) {
      if (is_prebuilt(request.configs[i])) {
        delivery_.engines[i] = request.configs[i].engine;
      } else {
        wanted_.push_back(i);
      }
    }
    const int device = request.configs.empty() ? 0 : request.configs[0].device;
    target_ = wanted_.empty() && !request.configs.empty()
                  ? program_in(delivery_.engines[0]).target
                  : find_target(request.configs.empty() && host_.resources.target.empty()
                                    ? "cpu"
                                    : host_.resources.target,
                                device);
    delivery_.cores = target_.cores;
    delivery_.memory_bytes = target_.memory_bytes;
    delivery_.empty = make_ledger({.target = target_});
    delivery_.empty.lines = {
        {.name = "process: tare and its libraries", .bytes = target_.platform.process}};
  }

  EngineReply find_or_build() {
    if (target_.device == Device::kCuda && !request_.configs.empty()) compile_kernels();
    if (host_.resources.budget && wanted_.empty()) check_what_is_built();
    if (host_.resources.budget && !wanted_.empty()) {
      supply(wanted_);
    } else {
      for (const size_t i : wanted_) supply({i});  // each then serves in any company
    }
    return delivery_;
  }

 private:
  void check_what_is_built() const {
    const int64_t needed = request_.configs.empty()
                               ? bounded(delivery_.empty.lines) + bounded(host_.others)
                               : make_ledger({.target = target_}).peak() + others_bytes();
    if (needed <= *host_.resources.budget) return;
    fail(ErrorCode::kDoesNotFit,
         "this takes {}, over the memory budget of {}; the smallest that works is {}MiB.{}",
         size_text(needed), size_text(*host_.resources.budget), ceil_div(needed, kMiB),
         request_.configs.empty() ? ""
                                  : " To go lower, name the model in place of model-engine-file, "
                                    "or build that engine with a smaller --budget.");
  }

  void compile_kernels() {
    const Result<Kernels> kernel = guarded([&] { return vision_kernels(target_); });
    if (kernel) {
      delivery_.kernels = *kernel;
    } else {
      delivery_.warnings.push_back("frames are scaled on the CPU: " + kernel.error().message);
    }
  }

  // What the lines add to the memory that a budget bounds.
  int64_t bounded(std::vector<Ledger::Line> lines) const {
    Ledger ledger = make_ledger({.target = target_});
    ledger.lines = std::move(lines);
    return ledger.peak();
  }

  int64_t buffer_bytes(const InferConfig& config, const Ports& ports) const {
    return bounded(ports.buffers(config, target_.device, !delivery_.kernels.empty()));
  }

  // All that the budget must cover but the models to be built and their buffers.
  int64_t others_bytes() const {
    const Program empty = {.target = target_};
    int64_t bytes = bounded(host_.others) +
                    make_ledger(empty, target_.platform, host_.exclusive).peak() -
                    make_ledger(empty).peak();
    for (const InferConfig& config : request_.configs) {
      if (!is_prebuilt(config)) continue;
      const Program program = program_in(config.engine);
      bytes +=
          make_ledger(program).peak() - make_ledger({.target = program.target}).peak() +
          at_place(config.path, [&] { return buffer_bytes(config, Ports::of(config, program)); });
    }
    return bytes;
  }

  std::string key_for(const std::vector<size_t>& group) const {
    std::string key = fmt::format("{} {} {}", TARE_VERSION, target_json(target_).dump(-1),
                                  host_.resources.threads);
    if (host_.resources.budget) {
      key += fmt::format(" {} {} {}", *host_.resources.budget, others_bytes(),
                         delivery_.kernels.empty());
    }
    for (const size_t i : group) {
      const InferConfig& config = request_.configs[i];
      key += fmt::format("\n{}", at_place(config.path, [&] { return fingerprint_of(config); }));
      if (!host_.resources.budget) continue;
      // These decide its buffers.
      key += fmt::format(" {} {} {} {} {} {} {} {} {}", static_cast<int>(config.kind),
                         config.keep_tensors, config.mean_file.empty(), config.mentions_masks,
                         config.mask_channels_last, Json(config.output_names).dump(-1),
                         config.parser, config.on_objects, config.keep_instance_masks);
    }
    return key;
  }

  void supply(const std::vector<size_t>& group) {
    const std::string key = key_for(group);
    const uint64_t digest = checksum_of(std::as_bytes(std::span(key)));
    bool is_whole = !request_.afresh;
    for (size_t n = 0; n < group.size(); ++n) {
      const fs::path path = engine_folder() / fmt::format("{:016x}-{}.tare", digest, n);
      delivery_.engines[group[n]] = path;
      is_whole = is_whole && access(path.c_str(), R_OK) == 0;
      mark_as_used(path);
    }
    if (is_whole) return;
    build(group);
    trim_engines(delivery_.engines);
  }

  void build(const std::vector<size_t>& group) {
    const Warn warn = [this](std::string_view text) { delivery_.warnings.emplace_back(text); };
    std::vector<SourceModel> models;
    int64_t reserve = host_.resources.budget ? others_bytes() : 0;
    for (const size_t i : group) {
      const InferConfig& config = request_.configs[i];
      at_place(config.path, [&] {
        const SourceModel& model = models.emplace_back(import_model(config, warn));
        // A config that cannot read its model's outputs fails here, and not after a long build.
        reserve += buffer_bytes(config, model.ports);
      });
    }
    std::vector<Job> jobs;
    for (size_t n = 0; n < group.size(); ++n) {
      const InferConfig& config = request_.configs[group[n]];
      fmt::print(stderr, "Building an engine of {} for {}.\n", config.model, target_.name);
      BuildOptions& options = models[n].options;
      options.target = host_.resources.target;
      options.device = config.device;
      options.threads = host_.resources.threads;
      options.budget = host_.resources.budget;
      options.reserve = options.budget ? reserve : 0;
      options.on_warning = warn;
      at_place(config.path, [&] { jobs.emplace_back(graph_of(models[n].network), options); });
    }
    const Result<std::vector<plan::Plan>> plans = guarded(
        [&] { return jobs.size() == 1 ? std::vector{plan_alone(jobs[0])} : plan_together(jobs); });
    if (!plans && plans.error().code == ErrorCode::kDoesNotFit && host_.resources.budget) {
      refuse(jobs, reserve);
    }
    if (!plans) throw Failure(plans.error());
    for (size_t n = 0; n < group.size(); ++n) write_plan(delivery_.engines[group[n]], (*plans)[n]);
  }

  // The builder's own refusal speaks of its command line.
  [[noreturn]] void refuse(std::span<Job> jobs, int64_t reserve) const {
    std::vector<plan::Plan> plans;
    for (Job& job : jobs) {
      plans.push_back(job.finish([](plan::Planner& planner) { return planner.smallest(); }));
    }
    Ledger ledger = jobs.size() == 1 ? make_ledger(plans[0].program) : joint_ledger(plans);
    ledger.reserve = 0;  // the message names its parts instead
    std::string others;
    for (const Ledger::Line& line : host_.others) {
      if (bounded({line}) > 0)
        others += fmt::format(", {} for {}", size_text(line.bytes), line.name);
    }
    fail(ErrorCode::kDoesNotFit,
         "a memory budget of {} is too small; the smallest that works is {}MiB.\nThat holds {}; "
         "and besides, {} of buffers{}.\nTo go lower, use a smaller batch-size or infer-dims{}.",
         size_text(*host_.resources.budget),
         round_budget(budget_for(ledger.peak(), reserve)) / kMiB, contents_of(ledger),
         size_text(reserve - bounded(host_.others)), others,
         target_.device == Device::kCuda ? ", or network-mode=2" : "");
  }

  const EngineRequest& request_;
  const PipelineOptions& host_;
  std::vector<size_t> wanted_;  // the configs that have a model
  Target target_;
  EngineReply delivery_;
};

}  // namespace

Kernels vision_kernels(const Target& target) {
  return {compiled_kernel(target, kScaleSource), compiled_kernel(target, kScoreFilterSource)};
}

EngineReply find_or_build(const EngineRequest& request) {
  return EngineCache(request).find_or_build();
}

int serve_request(std::string_view json) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // nobody would want the engines
  const std::string answer =
      answer_of(guarded([&] { return find_or_build(EngineRequest::of(Json::parse(json))); }));
  return std::fwrite(answer.data(), 1, answer.size(), stdout) == answer.size() ? 0 : 1;
}

}  // namespace tare::vision
