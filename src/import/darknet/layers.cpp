#include "import/darknet/layers.h"

#include "import/darknet/detection.h"
#include "import/layer.h"

namespace tare::darknet {

using lower::call;
using lower::Expr;
using lower::Exprs;

namespace {

Expr scaled(const Expr& x, float factor) { return factor == 1 ? x : x * factor; }

// Shares that sum to nearly 1 along an axis: of what is positive, or of exponentials.
Expr shares(const Expr& x, int axis, bool exponential, bool from_largest) {
  const Expr shifted = from_largest ? x - reduce(lower::Reduction::kMax, x, {axis}) : x;
  const Expr parts = exponential ? exp(shifted) : max(x, 0);
  return parts / (reduce(lower::Reduction::kSum, parts, {axis}) + 1e-4);
}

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
  if (name == "relie") return call("LeakyRelu", {x});
  if (name == "ramp") return max(x, 0) + x * 0.1;
  if (name == "loggy") return sigmoid(x) * 2 - 1;
  if (name == "hardtan") return clip(x, -1, 1);
  if (name == "lhtan") return clip(x, 0, 1) * 0.999 + x * 0.001;
  if (name == "plse") return clip(x, -4, 4) * 0.115 + x * 0.01 + 0.5;
  if (name == "normalize_channels") return shares(x, 1, false, false);
  if (name == "normalize_channels_softmax") return shares(x, 1, true, false);
  if (name == "normalize_channels_softmax_maxval") return shares(x, 1, true, true);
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

// With `antialiasing` a layer has no stride itself, and a blur follows that has.
Dims own_strides(const Section& section) {
  return section.integer("antialiasing", 0) != 0 ? Dims{1, 1} : strides_of(section);
}

Expr antialiased(const Section& section, const Expr& x) {
  const int64_t kind = section.integer("antialiasing", 0);
  if (kind == 0) return x;
  const std::vector<float> taps =
      kind == 2 ? std::vector{0.5F, 0.5F} : std::vector{0.25F, 0.5F, 0.25F};
  const int64_t size = std::ssize(taps);
  const Expr blur = x.composer().reals({size, 1}, taps) * x.composer().reals({size}, taps);
  return call(
      "Conv", {x, expand(blur, {x[1], 1, size, size})},
      {{"strides", strides_of(section)}, {"pads", Dims(4, size - 2)}, {"group", x[1].constant()}});
}

int64_t padding_of(const Section& section, int64_t size) {
  return section.integer("pad", 0) != 0 ? size / 2 : section.integer("padding", 0);
}

// The bias, the statistics if there are any, and the kernel.
Exprs take_filters(Net& net, const Section& section, const Shape& kernel) {
  const int64_t filters = section.positive("filters", 1);
  Exprs all = {net.weights.take({filters}, "bias")};
  if (section.integer("batch_normalize", 0) != 0) {
    for (const Expr& one : take_statistics(net, filters)) all.push_back(one);
  }
  all.push_back(net.weights.take(kernel, "weight"));
  return all;
}

Expr finished(const Section& section, const Expr& y, const Exprs& filters) {
  return activated(section, "logistic",
                   shifted(section, y, filters[0], {filters.begin() + 1, filters.end() - 1}));
}

// Of a larger layer every few pixels count, and a smaller one is spread out between zeros.
Expr on_grid_of(const Expr& like, Expr x) {
  for (const int axis : {2, 3}) {
    if (x[axis] == like[axis]) continue;
    const int64_t down = x[axis].at_max() / like[axis].at_max();
    const int64_t up = like[axis].at_max() / x[axis].at_max();
    if (down > 0) {
      x = slice(x, axis, 0, like[axis], down);
    } else {
      x = merge_axes(pad(unsqueeze(x, axis + 1), axis + 1, 0, up - 1), axis, axis + 2);
      x = pad(x, axis, 0, like[axis] - x[axis]);
    }
  }
  const Dim shared = min(like[1], x[1]);
  return pad(slice(x, 1, 0, shared), 1, 0, like[1] - shared);
}

// Each layer that is summed has a weight, or one for each channel.
Expr weighted_shortcut(Net& net, const Section& section, const Dims& from) {
  const std::string type = section.text("weights_type", "");
  const std::string norm = section.text("weights_normalization", "none");
  if (type != "per_feature" && type != "per_layer" && type != "per_channel")
    fail("weights_type={} is unknown", type);
  if (norm != "none" && norm != "relu" && norm != "avg_relu" && norm != "softmax")
    fail("weights_normalization={} is unknown", norm);
  const Expr& x = net.last();
  Expr weights = net.weights.take(
      {std::ssize(from) + 1, type == "per_channel" ? x[1] : Dim(1), 1, 1}, "weight");
  if (norm != "none") weights = shares(weights, 0, norm == "softmax", norm == "softmax");
  Expr sum = x * slice(weights, 0, 0, 1);
  for (int i = 0; i < std::ssize(from); ++i) {
    const Expr& other = net.layer(from[i]);
    if (other[2] != x[2] || other[3] != x[3])
      fail(ErrorCode::kUnsupported, "with weights, its layers must have one height and width");
    sum = sum + on_grid_of(x, other) * slice(weights, 0, i + 1, 1);
  }
  return sum;
}

Expr found(Net& net, const Detections& detections) {
  net.boxes.push_back(detections.boxes);
  net.scores.push_back(detections.scores);
  return net.last();
}

}  // namespace

Expr convolutional(Net& net, const Section& section) {
  const Expr& x = net.last();
  const int64_t filters = section.positive("filters", 1);
  const int64_t size = section.positive("size", 1);
  const int64_t groups = section.positive("groups", 1);
  const int64_t dilation = size == 1 ? 1 : section.positive("dilation", 1);
  const Shape kernel = {filters, floor_div(x[1], groups), size, size};
  Exprs& own = net.filters[net.layers.size()];
  if (section.has("share_index")) {
    own = net.filters[net.index_of(section.integer("share_index", 0))];
    if (own.empty() || own.back().shape() != kernel)
      fail("share_index names no convolution of its own size");
    if ((own.size() > 2) != (section.integer("batch_normalize", 0) != 0))
      fail("it differs in batch_normalize from the layer that it shares");
  } else {
    own = take_filters(net, section, kernel);
  }
  const Expr y = call("Conv", {x, own.back()},
                      {{"strides", own_strides(section)},
                       {"pads", Dims(4, padding_of(section, size) * dilation)},
                       {"dilations", Dims(2, dilation)},
                       {"group", groups}});
  return antialiased(section, finished(section, y, own));
}

Expr deconvolutional(Net& net, const Section& section) {
  const int64_t size = section.positive("size", 1);
  const Exprs own =
      take_filters(net, section, {net.last()[1], section.positive("filters", 1), size, size});
  return finished(
      section,
      call("ConvTranspose", {net.last(), own.back()},
           {{"strides", strides_of(section)}, {"pads", Dims(4, padding_of(section, size))}}),
      own);
}

// A convolution with other filters at each place.
Expr local(Net& net, const Section& section) {
  const int64_t filters = section.positive("filters", 1);
  const int64_t size = section.positive("size", 1);
  const int64_t stride = section.positive("stride", 1);
  const int64_t padding = section.integer("pad", 0);
  if (size > 16 || (padding != 0 && 2 * padding + 1 != size))
    fail(ErrorCode::kUnsupported, "pad={} with size={} is not supported", padding, size);
  const Expr x = pad(pad(net.last(), 2, padding, padding), 3, padding, padding);
  const Dim height = floor_div(x[2] - size, stride) + 1;
  const Dim width = floor_div(x[3] - size, stride) + 1;
  Exprs taps;
  for (int64_t tap = 0; tap < size * size; ++tap)
    taps.push_back(slice(slice(x, 2, tap / size, height, stride), 3, tap % size, width, stride));
  const Expr patches = reshape(lower::stack(taps, 2), {x[0], x[1] * size * size, height * width});
  const Expr bias = net.weights.take({filters, height, width}, "bias");
  const Expr kernels = net.weights.take({patches[2], filters, patches[1]}, "weight");
  const Expr y = move_axis(matmul(move_axis(patches, 2, 0), transpose_last(kernels)), 0, 2);
  return activated(section, "logistic", split_axis(y, 2, {height, width}) + bias);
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
  if (section.integer("maxpool_depth", 0) != 0) {
    const int64_t channels = section.positive("out_channels", 1);
    const Expr groups = split_axis(net.last(), 1, {floor_div(net.last()[1], channels), channels});
    return squeeze(reduce(lower::Reduction::kMax, groups, {1}), {1});
  }
  return antialiased(
      section, call(section.type.starts_with("local_avg") ? "AveragePool" : "MaxPool", {net.last()},
                    {{"kernel_shape", Dims(2, size)},
                     {"strides", own_strides(section)},
                     {"pads", Dims{total / 2, total / 2, total - total / 2, total - total / 2}}}));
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

// What only the previous layer has passes unchanged.
Expr shortcut(Net& net, const Section& section) {
  const Dims from = section.integers("from");
  if (from.empty()) fail("'from' is missing");
  if (section.text("weights_type", "none") != "none")
    return activated(section, "linear", weighted_shortcut(net, section, from));
  const float alpha = section.real("alpha", 1);
  Expr sum = net.last();
  for (const int64_t number : from) {
    const Expr& other = net.layer(number);
    if (alpha != 1) {
      sum = sum *
            (on_grid_of(sum, filled(sum.composer(), alpha - 1, DataType::kFloat32, other.shape())) +
             1);
    }
    sum = sum + scaled(on_grid_of(sum, other), section.real("beta", 1));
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
  return found(net, decode(section, net.last(), net.image));
}

Expr grid_head(Net& net, const Section& section) {
  return found(net, decode_grid(section, net.last()));
}

// Outside training it takes the middle, and moves 0 to 1 onto -1 to 1.
Expr crop(Net& net, const Section& section) {
  Expr x = net.last();
  for (const int axis : {2, 3}) {
    const int64_t size = section.positive(axis == 2 ? "crop_height" : "crop_width", 1);
    x = slice(x, axis, floor_div(x[axis] - size, 2), size);
  }
  return section.integer("noadjust", 0) != 0 ? x : x * 2 - 1;
}

Expr activation(Net& net, const Section& section) {
  return activated(section, "linear", net.last());
}
Expr logistic(Net& net, const Section& /*section*/) { return sigmoid(net.last()); }
Expr l2norm(Net& net, const Section& /*section*/) {
  return call("LpNormalization", {net.last()}, {{"axis", int64_t{1}}});
}

}  // namespace tare::darknet
