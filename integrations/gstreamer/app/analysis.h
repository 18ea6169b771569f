// What is done to a batch of pictures: the primary model, the tracker, the analytics, and then the
// other models.
#pragma once

#include "gstreamer/app/config/config.h"
#include "tare/ledger.h"

namespace tare::gstreamer {

class Analysis {
 public:
  // Reads their configs, and loads nothing yet. The config must outlive it.
  Analysis(const AppConfig& config, vision::Warn warn);

  const std::vector<vision::ModelConfig>& models() const { return models_; }
  std::vector<std::string> files() const;  // all that it reads
  int64_t tracking_bytes() const;          // of the tracker and the analytics

  void open(const vision::PipelineOptions& options);
  const vision::Pipeline& pipeline() const { return *pipeline_; }

  void run(std::span<vision::Picture> pictures);
  void note_cut(int source);  // no track goes on across it

  bool has_rules() const { return analytics_.has_value(); }
  // On a frame that stands for the muxer's.
  void draw_rules(vision::Overlay& overlay, const Frame& frame, int source,
                  const vision::Regions& regions) const;

 private:
  void read_models();
  vision::Regions in_muxer(const vision::Regions& regions) const;
  void apply_rules(vision::Picture& picture);
  void write_kitti(const std::string& folder, const vision::Picture& picture, bool tracks) const;

  const AppConfig& config_;
  vision::Warn warn_;
  std::vector<vision::ModelConfig> models_;
  std::optional<vision::TrackerOptions> tracking_;
  std::optional<vision::Pipeline> pipeline_;
  std::optional<vision::Tracker> tracker_;
  std::optional<vision::Analytics> analytics_;
};

}  // namespace tare::gstreamer
