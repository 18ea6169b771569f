// Models that examine the same pictures in turn, in one arena and under one budget.
#pragma once

#include "tare/ledger.h"
#include "tare/vision/findings.h"
#include "tare/vision/settings.h"

namespace tare::vision {

constexpr int kMaxSide = 16384;  // of a frame, and of a network's input
constexpr int kMaxBatch = 1024;

// Values that take the place of those in a config's [property]. "default-process-mode" counts only
// if it has no process-mode. A key of [class-attrs-all], such as pre-cluster-threshold, goes there.
// With prefer-engine=1, model-engine-file is used even if the model is there.
using Overrides = std::map<std::string, std::string>;

// Where models run, and in how much memory.
struct TARE_API Resources {
  std::optional<int64_t> budget = {};
  std::string target = {};  // as BuildOptions has these
  int threads = 0;

  static Resources read(Group& group);  // memory-budget, target and threads
};

struct InferConfig;

// A model, with how pictures are prepared for it and how its outputs are read.
class TARE_API ModelConfig {
 public:
  // One of nvinfer's configs; or an Ultralytics export or its engine, whose metadata says it all.
  // Fails on all that can be seen to be wrong without building.
  static Result<ModelConfig> read(const std::string& path, const Overrides& overrides = {},
                                  const Warn& warn = {});

  const std::string& path() const;
  std::vector<std::string> files() const;  // all that it reads, itself included
  int id() const;                          // its gie-unique-id
  int interval() const;                    // frames that it skips after each that it examines
  bool finds_objects() const;
  bool examines_objects() const;  // and not whole frames
  int examines_model() const;     // the id of the one whose objects those are, or -1 for any
  const Resources& resources() const;

  void limit_batch(int frames);  // to as many as there can be at once; objects are not limited

 private:
  friend class Pipeline;
  ModelConfig() = default;
  std::shared_ptr<const InferConfig> config_;
};

struct PipelineOptions {
  // The tare command, which finds or builds engines in a process of its own, so that the builder
  // leaves no mark on this one's memory. Empty: the one installed with this library, or the PATH's.
  std::string program = {};
  // What these leave open is taken from the configs, whose budgets then add up.
  Resources resources = {};
  // What the rest of the process takes from the budget, such as decoders. The ledger shows them.
  std::vector<Ledger::Line> others = {};
  bool exclusive = false;  // as LoadOptions has it
  Warn on_warning = {};    // called while opening, and from run()
};

// Use it from one thread at a time.
class TARE_API Pipeline {
 public:
  // What open() would come to on resources.target, which need not be this machine. The engines
  // are built, into the cache, but not loaded.
  struct Plan {
    struct Model {
      int batch = 1;
      double seconds = 0;  // for a run of the whole batch: an estimate
    };
    Ledger ledger;
    std::vector<Model> models;
    // Of the target.
    int cores = 1;
    int64_t memory_bytes = 0;  // its GPU's, or a Jetson's whole RAM; 0: not known
  };

  static Result<Pipeline> open(const std::vector<ModelConfig>& models,
                               const PipelineOptions& options = {});
  static Result<Pipeline> open(const std::string& model, const PipelineOptions& options = {});
  static Result<Plan> plan(const std::vector<ModelConfig>& models, const PipelineOptions& options);

  Pipeline(Pipeline&&) noexcept;
  Pipeline& operator=(Pipeline&&) noexcept;
  ~Pipeline();

  // Each model examines the frames or objects that its config asks for, and adds to their regions.
  Status run(std::span<Picture> pictures);
  // Only that one, so that a tracker can come between two. A classifier of tracked objects keeps
  // its verdict, until the box has grown by a fifth or secondary-reinfer-interval has passed.
  Status run(std::span<Picture> pictures, size_t model);

  // The picture's regions, and from those of the frame before whatever models had found that skip
  // this one for their `interval`, unless a tracker has supplied it. Boxes would otherwise flicker.
  Regions with_skipped(Picture picture, const Regions& before) const;

  size_t size() const;               // how many models
  int64_t runs(size_t model) const;  // of its engine, so far
  Device device() const;
  bool takes_device_frames() const;  // Frame::memory may be kCuda
  const Ledger& ledger() const;

  struct Impl;

 private:
  explicit Pipeline(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace tare::vision
