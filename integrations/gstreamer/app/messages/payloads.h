// DeepStream's two JSON schemas for a broker's messages. Boxes are in the source's pixels.
#pragma once

#include "gstreamer/app/config/config.h"

namespace tare::gstreamer {

class Payloads {
 public:
  // What msg-conv-config says of the place, the sensor or the analytics of a source.
  struct Description {
    std::map<std::string, std::string> texts;
    std::vector<double> location;    // latitude, longitude, altitude
    std::vector<double> coordinate;  // x, y, z
  };

  Payloads(const BrokerConfig& config, const std::vector<SourceConfig>& sources);

  const std::string& sensor_id(int source) const { return sensors_[source].texts.at("id"); }
  // One for the frame, or one for each of its objects.
  std::vector<std::string> of(int source, int64_t frame, const vision::Regions& regions) const;

 private:
  bool per_object_;
  std::vector<Description> sensors_;
  std::vector<Description> places_;
  std::vector<Description> modules_;
};

}  // namespace tare::gstreamer
