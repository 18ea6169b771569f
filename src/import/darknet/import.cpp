#include "import/darknet/import.h"

#include <algorithm>

#include "base/units.h"
#include "import/darknet/detection.h"
#include "import/darknet/weights.h"
#include "import/inputs.h"
#include "import/layer.h"
#include "import/refusals.h"

namespace tare::darknet {
namespace {

using lower::call;
using lower::Expr;
using lower::Exprs;

constexpr int64_t kMaxConfigBytes = 4 * kMiB;

// The network so far.
struct Net {
  Weights weights;
  Expr image;
  Exprs layers = {};
  Exprs boxes = {};
  Exprs scores = {};

  const Expr& last() const { return layers.empty() ? image : layers.back(); }

  // A negative number counts back from the layer that is being added.
  const Expr& layer(int64_t number) const {
    const int64_t index = number < 0 ? number + std::ssize(layers) : number;
    if (index < 0 || index >= std::ssize(layers)) {
      fail("it refers to layer {}, but {} come before it", number, layers.size());
    }
    return layers[index];
  }
};

Expr activated(const Section& section, std::string_view usual, const Expr& x) {
  static const std::map<std::string, std::string> kOperators = {
      {"logistic", "Sigmoid"}, {"relu", "Relu"}, {"tanh", "Tanh"},   {"elu", "Elu"},
      {"selu", "Selu"},        {"mish", "Mish"}, {"swish", "Swish"}, {"silu", "Swish"}};
  const std::string name = section.text("activation", usual);
  if (kOperators.contains(name)) return call(kOperators.at(name), {x});
  if (name == "linear") return x;
  if (name == "leaky") return call("LeakyRelu", {x}, {{"alpha", 0.1F}});
  if (name == "gelu") return call("Gelu", {x}, {{"approximate", "tanh"}});
  if (name == "relu6") return clip(x, 0, 6);
  if (name == "hard_mish") return x * clip(x * 0.5 + 1, 0, 1);
  fail(ErrorCode::kUnsupported, "activation '{}' is not supported", name);
}

Exprs take_statistics(Net& net, const Dim& channels) {
  return {net.weights.take({channels}, "scale"), net.weights.take({channels}, "mean"),
          net.weights.take({channels}, "variance")};
}

// With statistics, the bias is that of a batch normalisation.
Expr shifted(const Section& section, const Expr& x, const Expr& bias, const Exprs& statistics) {
  if (statistics.empty()) return call("Add", {x, along(bias, 1, 4)});
  return call("BatchNormalization", {x, statistics[0], bias, statistics[1], statistics[2]},
              {{"epsilon", section.real("eps", 1e-5F)}});
}

Dims strides_of(const Section& section) {
  const int64_t stride = section.positive("stride", 1);
  return {section.positive("stride_y", stride), section.positive("stride_x", stride)};
}

Expr convolutional(Net& net, const Section& section) {
  const Expr& x = net.last();
  const int64_t filters = section.positive("filters", 1);
  const int64_t size = section.positive("size", 1);
  const int64_t groups = section.positive("groups", 1);
  const int64_t dilation = size == 1 ? 1 : section.positive("dilation", 1);
  const int64_t padding = section.integer("pad", 0) != 0 ? size / 2 : section.integer("padding", 0);
  const Expr bias = net.weights.take({filters}, "bias");
  const Exprs statistics =
      section.integer("batch_normalize", 0) != 0 ? take_statistics(net, filters) : Exprs();
  const Expr kernel = net.weights.take({filters, floor_div(x[1], groups), size, size}, "weight");
  const Expr y = call("Conv", {x, kernel},
                      {{"strides", strides_of(section)},
                       {"pads", Dims(4, padding * dilation)},
                       {"dilations", Dims(2, dilation)},
                       {"group", groups}});
  return activated(section, "logistic", shifted(section, y, bias, statistics));
}

Expr connected(Net& net, const Section& section) {
  const Expr x = merge_axes(net.last(), 1, 4);
  const int64_t count = section.positive("output", 1);
  const Expr bias = net.weights.take({count}, "bias");
  const Expr matrix = net.weights.dense_transposed()
                          ? net.weights.take({x[1], count}, "weight")
                          : transpose_last(net.weights.take({count, x[1]}, "weight"));
  const Exprs statistics =
      section.integer("batch_normalize", 0) != 0 ? take_statistics(net, count) : Exprs();
  const Expr y = reshape(matmul(x, matrix), {x[0], count, 1, 1});
  return activated(section, "logistic", shifted(section, y, bias, statistics));
}

Expr batchnorm(Net& net, const Section& section) {
  const Expr bias = net.weights.take({net.last()[1]}, "bias");
  return shifted(section, net.last(), bias, take_statistics(net, bias[0]));
}

// `padding` is the total of both sides.
Expr pool(Net& net, const Section& section) {
  const int64_t size = section.positive("size", section.positive("stride", 1));
  const int64_t total = section.integer("padding", size - 1);
  return call(section.type == "local_avgpool" ? "AveragePool" : "MaxPool", {net.last()},
              {{"kernel_shape", Dims(2, size)},
               {"strides", strides_of(section)},
               {"pads", Dims{total / 2, total / 2, total - total / 2, total - total / 2}}});
}

Expr route(Net& net, const Section& section) {
  const int64_t groups = section.positive("groups", 1);
  Exprs parts;
  for (const int64_t number : section.integers("layers")) {
    const Expr& x = net.layer(number);
    const Dim width = floor_div(x[1], groups);
    parts.push_back(slice(x, 1, width * section.integer("group_id", 0), width));
  }
  if (parts.empty()) fail("'layers' is missing");
  return lower::concat(parts, 1);
}

Expr scaled(const Expr& x, float factor) { return factor == 1 ? x : x * factor; }

// Channels that only the previous layer has pass unchanged.
Expr shortcut(Net& net, const Section& section) {
  if (!section.has("from")) fail("'from' is missing");
  Expr sum = scaled(net.last(), section.real("alpha", 1));
  for (const int64_t number : section.integers("from")) {
    const Expr& other = net.layer(number);
    const Dim shared = min(sum[1], other[1]);
    sum = sum +
          scaled(pad(slice(other, 1, 0, shared), 1, 0, sum[1] - shared), section.real("beta", 1));
  }
  return activated(section, "linear", sum);
}

Expr product(Net& net, const Section& section) {
  return activated(section, "linear", net.last() * net.layer(section.integer("from", -1)));
}

Expr upsample(Net& net, const Section& section) {
  const auto stride = static_cast<float>(section.positive("stride", 2));
  return scaled(
      call("Upsample", {net.last()}, {{"scales", std::vector<float>{1, 1, stride, stride}}}),
      section.real("scale", 1));
}

// Not space-to-depth: Darknet reads the same memory as fewer, larger channels, and shuffles those.
Expr reorg(Net& net, const Section& section) {
  const Expr& x = net.last();
  const int64_t s = section.positive("stride", 1);
  const Expr blocks = reshape(x, {x[0], floor_div(x[1], s * s), x[2], s, x[3], s});
  return reshape(transpose(blocks, {0, 3, 5, 1, 2, 4}),
                 {x[0], x[1] * s * s, floor_div(x[2], s), floor_div(x[3], s)});
}

Expr reorg3d(Net& net, const Section& section) {
  return call("SpaceToDepth", {net.last()}, {{"blocksize", section.positive("stride", 1)}});
}

Expr avgpool(Net& net, const Section& /*section*/) {
  return call("GlobalAveragePool", {net.last()});
}
Expr nothing(Net& net, const Section& /*section*/) { return net.last(); }

Expr probabilities(Net& net, const Section& section) {
  const Expr& x = net.last();
  const int64_t groups = section.positive("groups", 1);
  const Expr rows = reshape(x, {x[0], groups, floor_div(x[1] * x[2] * x[3], groups)});
  return reshape(softmax(scaled(rows, 1 / section.real("temperature", 1)), 2), x.shape());
}

Expr head(Net& net, const Section& section) {
  const Detections found = decode(section, net.last(), net.image);
  net.boxes.push_back(found.boxes);
  net.scores.push_back(found.scores);
  return net.last();
}

using Lowering = Expr (*)(Net&, const Section&);

const std::map<std::string, Lowering>& lowerings() {
  static const std::map<std::string, Lowering> all = {{"avg", avgpool},
                                                      {"avgpool", avgpool},
                                                      {"batchnorm", batchnorm},
                                                      {"conn", connected},
                                                      {"connected", connected},
                                                      {"conv", convolutional},
                                                      {"convolutional", convolutional},
                                                      {"cost", nothing},
                                                      {"dropout", nothing},
                                                      {"local_avgpool", pool},
                                                      {"max", pool},
                                                      {"maxpool", pool},
                                                      {"region", head},
                                                      {"reorg", reorg},
                                                      {"reorg3d", reorg3d},
                                                      {"route", route},
                                                      {"sam", product},
                                                      {"scale_channels", product},
                                                      {"shortcut", shortcut},
                                                      {"soft", probabilities},
                                                      {"softmax", probabilities},
                                                      {"upsample", upsample},
                                                      {"yolo", head}};
  return all;
}

void refuse_unsupported(std::span<const Section> sections) {
  lower::Refusals refusals;
  for (const Section& section : sections) {
    const auto refuse = [&](const std::string& reason) {
      refusals.add("[" + section.type + "]", reason, fmt::format("line {}", section.line));
    };
    if (!lowerings().contains(section.type)) refuse("this section is not supported");
    // Keys that change the result, unless they are 0 or "none".
    for (const char* key :
         {"antialiasing", "binary", "dontload", "dontloadscales", "flatten", "flipped",
          "maxpool_depth", "reverse", "tree", "weights_type", "xnor"}) {
      const std::string value = section.text(key, "0");
      if (value != "0" && value != "none") refuse(fmt::format("'{}' is not supported", key));
    }
    if (section.has("share_index")) refuse("'share_index' is not supported");
  }
  refusals.fail_if_any();
}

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
  Net net = {{options.weights.empty() ? stem + ".weights" : options.weights, composer}};
  net.image =
      at_place(place_of(sections[0]), [&] { return add_image(sections[0], options, composer); });

  for (const Section& section : layers) {
    composer.layer = fmt::format("{}_{}", section.type, net.layers.size());
    at_place(place_of(section), [&] {
      net.layers.push_back(lowerings().at(section.type)(net, section));
      composer.name(net.last(), composer.layer);
    });
  }
  net.weights.finish();
  if (net.boxes.empty()) return composer.output("output", net.last());
  composer.output("boxes", lower::concat(net.boxes, 1));
  composer.output("scores", lower::concat(net.scores, 1));
}

}  // namespace tare::darknet
