// From one picture's outputs to regions in its frame: objects, classes or a mask, by the config.
#pragma once

#include "vision/decode/labels.h"
#include "vision/decode/masks.h"

namespace tare::vision {

class Decoder {
 public:
  // `width` and `height` are the input's. Fails if the config cannot read outputs of these shapes.
  Decoder(InferConfig config, Outputs shapes, int width, int height, const Warn& warn);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  bool reads_outputs() const { return boxes_ || classes_ || masks_; }
  const BoxParser& box_parser() const { return boxes_; }
  float least_score() const { return candidates_.least_score(); }

  int64_t working_bytes() const;  // while it decodes
  int64_t mask_bytes() const;     // the most that one picture's masks take
  // Objects' masks have the frame's pixels, or fewer if they would then take more than this.
  void allow_masks(int64_t bytes) { instance_bytes_ = bytes; }

  // `placement` says what the network saw of regions[subject].
  void decode(Outputs outputs, const Placement& placement, Regions& regions, int subject);
  // The same, where the first output is a ScoreFilter's rows. Prototypes are needed only for
  // mask_bytes().
  void decode_sifted(Outputs outputs, const Placement& placement, Regions& regions, int subject);

 private:
  void read_names(Outputs shapes, const Warn& warn);
  Verdict verdict_of(const Finding& finding, size_t output) const;
  bool passes_filters(Region& object, const Regions& regions) const;
  void add_objects(const BoxParser& parser, Outputs outputs, const Placement& placement,
                   Regions& regions, int subject);
  void add_masks(const Extras& extras, Outputs outputs, const Placement& placement,
                 std::span<Region> objects, std::span<const int> rows) const;

  InferConfig config_;
  int width_;
  int height_;
  Candidates candidates_;
  BoxParser boxes_;
  BoxParser sifted_;
  ClassParser classes_;
  std::optional<MaskReader> masks_;
  int64_t instance_bytes_ = 0;  // 0: objects get no masks
  int64_t prototype_cells_ = 0;
  std::vector<Names> names_;  // for each output
};

}  // namespace tare::vision
