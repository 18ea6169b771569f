#include "import/darknet/import.h"

#include <algorithm>

#include "base/units.h"
#include "import/darknet/sections.h"
#include "import/inputs.h"
#include "import/layer.h"

namespace tare::darknet {
namespace {

using lower::Expr;

constexpr int64_t kMaxConfigBytes = 4 * kMiB;

// --shape may change the batch, height and width.
Expr add_image(const Section& net, const ImportOptions& options, lower::Composer& composer) {
  std::vector<lower::DeclaredInput::Axis> axes(4);
  axes[1].extent = net.positive("channels", 0);
  if (options.shapes.empty()) {
    axes = {{1}, axes[1], {net.positive("height", 0)}, {net.positive("width", 0)}};
  }
  return add_inputs(composer, {{"image", DataType::kFloat32, axes}}, options)[0];
}

std::string place_of(const Section& section) {
  return fmt::format("[{}] on line {}", section.type, section.line);
}

}  // namespace

void import_model(const std::string& path, const ImportOptions& options,
                  lower::Composer& composer) {
  const std::vector<Section> sections = parse_config(read_file(path, kMaxConfigBytes));
  if (sections.size() < 2 || !sections[0].type.starts_with("net")) {
    fail("a Darknet .cfg opens with [net], and has layers after that");
  }
  const auto layers = std::span(sections).subspan(1);
  refuse_unsupported(layers);
  const size_t dot = path.find_last_of("./");
  const std::string stem =
      dot != std::string::npos && path[dot] == '.' ? path.substr(0, dot) : path;
  Net net = {{options.weights.empty() ? stem + ".weights" : options.weights,
              options.stand_in_weights && options.weights.empty(), composer}};
  net.image =
      at_place(place_of(sections[0]), [&] { return add_image(sections[0], options, composer); });

  for (const Section& section : layers) {
    composer.layer = fmt::format("{}_{}", section.type, net.layers.size());
    at_place(place_of(section), [&] {
      net.layers.push_back(lower_section(net, section));
      composer.name(net.last(), composer.layer);
    });
  }
  net.weights.finish();
  if (net.boxes.empty()) return composer.output("output", net.last());
  composer.output("boxes", lower::concat(net.boxes, 1));
  composer.output("scores", lower::concat(net.scores, 1));
}

}  // namespace tare::darknet
