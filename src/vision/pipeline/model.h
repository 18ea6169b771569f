// One config's engine, with all that goes before and after it.
#pragma once

#include "tare/engine.h"
#include "vision/decode/masks.h"
#include "vision/decode/parsers.h"
#include "vision/preprocess/scaler.h"

namespace tare::vision {

// How a config reads a network's ports. The builder and the runner both go by this.
struct Ports {
  // Fails unless the two suit each other.
  Ports(const InferConfig& config, std::span<const Port> inputs, std::span<const Port> all_outputs);

  Port input;
  int width = 0;
  int height = 0;
  int batch = 1;
  std::vector<Output> outputs;

  // What a Model holds beside its engine and context.
  std::vector<Ledger::Line> buffers(const InferConfig& config, Device device,
                                    bool has_kernel) const;
};

class Model {
 public:
  // `kernel` is for a GPU's scaler; without it, the CPU scales.
  Model(InferConfig config, const Engine& engine, std::span<std::byte> arena,
        const std::string& kernel, const Warn& warn);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  // Examines the frames or objects that the config asks for, and adds to their regions.
  void run(std::span<Picture> pictures);
  bool skips(const Picture& picture) const;  // for its `interval`

  const InferConfig& config() const { return config_; }
  const std::vector<Ledger::Line>& buffers() const { return buffers_; }
  int64_t runs() const { return runs_; }

 private:
  struct Subject {
    Picture* picture;
    int region;
    Placement placement;
  };

  void read_labels(const Warn& warn);
  Verdict verdict_of(const Finding& finding) const;
  bool wants(const Region& object) const;
  void run_batch();
  void follow_shapes();
  void fetch_outputs(int64_t item);
  void add_objects(const Subject& subject);
  void add_tensors(Region& region, int64_t item);

  InferConfig config_;
  Ports ports_;
  Device device_;
  InputFormat format_;
  Context context_;
  std::vector<Ledger::Line> buffers_;
  std::unique_ptr<Scaler> scaler_;
  std::vector<float> scaled_;                     // where the CPU scales for a GPU
  std::vector<std::vector<float>> floats_;        // of each output that cannot be read in place
  std::vector<std::vector<std::string>> labels_;  // for each output, or one list for all
  Candidates candidates_;
  BoxParser parse_boxes_;
  ClassParser parse_classes_;
  std::optional<MaskReader> masks_;
  std::vector<Subject> batch_;
  int64_t runs_ = 0;
};

}  // namespace tare::vision
