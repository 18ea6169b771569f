// One config's engine, with all that goes before and after it.
#pragma once

#include "engine/program.h"
#include "vision/decode/decoder.h"
#include "vision/decode/score_filter.h"
#include "vision/pipeline/engines.h"
#include "vision/preprocess/scaler.h"

namespace tare::vision {

// How a config reads a network's ports. The builder and the runner both go by this.
struct Ports {
  // Fails unless the two suit each other.
  Ports(const InferConfig& config, std::span<const Port> inputs, std::span<const Port> all_outputs);
  static Ports of(const InferConfig& config, const Program& program);

  Port input;
  int width = 0;
  int height = 0;
  int batch = 1;
  std::vector<Output> outputs;

  // What a Model holds beside its engine and context. Fails if it could not read these outputs.
  std::vector<Ledger::Line> buffers(const InferConfig& config, Device device,
                                    bool has_kernel) const;
};

class Model {
 public:
  // Without kernels, the CPU scales frames and reads whole outputs.
  Model(InferConfig config, const Engine& engine, std::span<std::byte> arena,
        const Kernels& kernels, const Warn& warn);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  // Examines the frames or objects that the config asks for, and adds to their regions.
  void run(std::span<Picture> pictures);
  bool skips(const Picture& picture) const;  // for its `interval`

  const InferConfig& config() const { return config_; }
  int64_t runs() const { return runs_; }

 private:
  struct Subject {
    Picture* picture;
    int region;
    Placement placement;
  };

  // What a classifier has said of a tracked object.
  struct Memo {
    int64_t track = -1;
    int source = 0;
    int64_t frame = 0;
    int64_t area = 0;
    std::vector<Verdict> verdicts = {};
  };

  bool wants(const Region& object) const;
  Memo* memo_of(const Region& object);
  bool recalls(const Picture& picture, Region& object);
  void check(const Picture& picture) const;
  void run_batch();
  void decode(const Subject& subject, int64_t item);
  void add_tensors(Region& region, int64_t item);

  InferConfig config_;
  Ports ports_;
  InputFormat format_;
  Context context_;
  bool scales_on_gpu_;
  std::unique_ptr<Scaler> scaler_;
  std::vector<float> scaled_;  // where the CPU scales for a GPU
  OutputReader outputs_;
  Decoder decoder_;
  std::unique_ptr<ScoreFilter> score_filter_;
  std::vector<Memo> memos_;
  std::vector<Subject> batch_;
  int64_t runs_ = 0;
};

}  // namespace tare::vision
