#include "vision/decode/parsers.h"

#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "base/dim.h"
#include "tare/video_parser.h"
#include "vision/decode/yolo.h"

namespace tare::vision {
namespace {

// A NaN is the least score, so that it hides no other, wherever it stands.
bool ranks_below(float a, float b) { return std::isnan(a) ? !std::isnan(b) : a < b; }

using Kind = InferConfig::Kind;

constexpr std::string_view kEfficientNms = "NvDsInferParseCustomEfficientNMS";
constexpr std::string_view kTaoDetr = "NvDsInferParseCustomDDETRTAO";

bool is_built_in(const InferConfig& config) {
  const std::string& name = config.parser;
  if (config.finds_objects()) {
    return name.empty() || name == "NvDsInferParseCustomResnet" || name == kEfficientNms ||
           name == kTaoDetr || is_yolo_parser(name);
  }
  // The spelling is NVIDIA's.
  return name.empty() ||
         (config.kind == Kind::kClassifier && name == "NvDsInferClassiferParseCustomSoftmax");
}

// The prefix of its symbol keeps a library that was written for DeepStream from being called.
class UserParser {
 public:
  static constexpr int kCapacity = 8192;

  explicit UserParser(const InferConfig& config) : name_(config.parser), classes_(config.classes) {
    std::string cause = "there is no custom-lib-path";
    if (!config.library.empty()) {
      void* library = dlopen(config.library.c_str(), RTLD_LAZY | RTLD_LOCAL);
      cause = library == nullptr ? dlerror()
                                 : fmt::format("{} has no TARE_PARSER({})", config.library, name_);
      if (library != nullptr) library_.reset(library, dlclose);
    }
    if (library_) {
      parse_ = reinterpret_cast<Function>(dlsym(library_.get(), ("tare_parse_" + name_).c_str()));
    }
    if (parse_ != nullptr) return;
    fail(ErrorCode::kUnsupported,
         "the parser '{}' is not built in, and {}. A library that was built for DeepStream cannot "
         "be used: port the function to tare/video_parser.h, name a built-in parser such as "
         "NvDsInferParseYolo, or take the raw outputs with network-type=100 and "
         "output-tensor-meta=1.",
         name_, cause);
  }

  std::span<const TareParserObject> operator()(Outputs outputs, int width, int height) {
    outputs_.clear();
    for (const Output& output : outputs) {
      outputs_.push_back({output.name.c_str(), output.values.data(), output.dims.data(),
                          static_cast<int>(output.dims.size())});
    }
    const TareParserInput input = {outputs_.data(), static_cast<int>(outputs_.size()), width,
                                   height, classes_};
    const int count = parse_(&input, objects_.data(), kCapacity);
    if (count < 0 || count > kCapacity) fail("the parser '{}' returned {}", name_, count);
    return std::span(objects_).first(count);
  }

 private:
  using Function = int (*)(const TareParserInput*, TareParserObject*, int);

  std::string name_;
  int classes_;
  std::shared_ptr<void> library_;
  Function parse_ = nullptr;
  std::vector<TareParserOutput> outputs_;
  std::vector<TareParserObject> objects_ = std::vector<TareParserObject>(kCapacity);
};

// For each class and cell, a coverage and the four distances from the cell to its box's edges.
void parse_detectnet(const Output& coverage, const Output& boxes, Candidates& candidates) {
  constexpr float kUnit = 35;
  const int64_t columns = coverage.dims[2];
  const int64_t cells = coverage.dims[1] * columns;
  const float stride_x = std::ceil(candidates.width() / static_cast<float>(columns));
  const float stride_y = std::ceil(candidates.height() / static_cast<float>(coverage.dims[1]));
  for (int64_t i = 0; i < std::ssize(coverage.values); ++i) {
    if (coverage.values[i] < candidates.least_score()) continue;
    const auto [label, cell] = std::div(i, cells);
    const auto [row, column] = std::div(cell, columns);
    const float x = static_cast<float>(column) * stride_x + 0.5F;
    const float y = static_cast<float>(row) * stride_y + 0.5F;
    const float* reach = &boxes.values[4 * label * cells + cell];
    candidates.add(label, coverage.values[i],
                   {x - kUnit * reach[0], y - kUnit * reach[cells], x + kUnit * reach[2 * cells],
                    y + kUnit * reach[3 * cells]});
  }
}

BoxParser detectnet_parser(Outputs shapes) {
  for (size_t c = 0; c < shapes.size(); ++c) {
    const Dims& grid = shapes[c].dims;
    if (!is_called(shapes[c], "cov") || grid.size() != 3) continue;
    for (size_t b = 0; b < shapes.size(); ++b) {
      if (!is_called(shapes[b], "bbox") || shapes[b].dims != Dims{4 * grid[0], grid[1], grid[2]}) {
        continue;
      }
      return {[c, b](Outputs all, Candidates& found) { parse_detectnet(all[c], all[b], found); },
              element_count(grid), grid[0]};
    }
  }
  return {};
}

// A count, corners in pixels, scores and classes.
BoxParser efficient_nms_parser(Outputs shapes) {
  if (shapes.size() != 4) return {};
  const int64_t most = element_count(shapes[2].dims);
  if (element_count(shapes[0].dims) != 1 || shapes[1].dims != Dims{most, 4} ||
      element_count(shapes[3].dims) != most) {
    return {};
  }
  const auto parse = [](Outputs outputs, Candidates& candidates) {
    for (size_t i = 0; i < outputs[2].values.size() && static_cast<float>(i) < outputs[0].values[0];
         ++i) {
      const float* box = &outputs[1].values[4 * i];
      candidates.add(label_in(outputs[3].values[i]), outputs[2].values[i],
                     {box[0], box[1], box[2], box[3]});
    }
  };
  return {parse, most};
}

// For each query, logits of which the first is the background's, and a centre and a size from 0
// to 1.
BoxParser tao_detr_parser(Outputs shapes) {
  const auto index_of = [&](std::string_view name) -> size_t {
    return std::find_if(shapes.begin(), shapes.end(),
                        [&](const Output& o) { return o.name == name; }) -
           shapes.begin();
  };
  const size_t l = index_of("pred_logits");
  const size_t b = index_of("pred_boxes");
  if (std::max(l, b) == shapes.size() || shapes[l].dims.size() != 2 ||
      shapes[b].dims != Dims{shapes[l].dims[0], 4}) {
    return {};
  }
  const auto parse = [l, b](Outputs outputs, Candidates& candidates) {
    const int64_t classes = outputs[l].dims[1];
    for (int64_t i = 0; i < outputs[l].dims[0]; ++i) {
      const float* logits = &outputs[l].values[i * classes];
      const float* best = std::max_element(logits, logits + classes, ranks_below);
      if (best == logits) continue;
      candidates.add(best - logits, sigmoid(*best),
                     around_fractions(&outputs[b].values[4 * i], candidates));
    }
  };
  return {parse, shapes[l].dims[0], shapes[l].dims[1]};
}

BoxParser users_box_parser(const InferConfig& config) {
  const auto parse = [user = UserParser(config)](Outputs outputs, Candidates& candidates) mutable {
    const std::span<const TareParserObject> objects =
        user(outputs, static_cast<int>(candidates.width()), static_cast<int>(candidates.height()));
    for (const TareParserObject& o : objects) {
      candidates.add(o.class_id, o.score, {o.left, o.top, o.left + o.width, o.top + o.height});
    }
    if (objects.size() == UserParser::kCapacity) {
      candidates.warn(
          "the parser has filled its list, so objects may be missing; let it leave out weak ones");
    }
  };
  return {parse, UserParser::kCapacity};
}

BoxParser parser_by_name(const InferConfig& config, Outputs shapes) {
  if (!config.parser.empty() && config.parser != "NvDsInferParseCustomResnet") {
    BoxParser parser = efficient_nms_parser(shapes);
    if (config.parser == kTaoDetr) parser = tao_detr_parser(shapes);
    if (!parser && is_yolo_parser(config.parser)) parser = yolo_parser(config, shapes);
    if (parser) return parser;
    fail(
        "the outputs are {}, which is no layout that {} knows for {} classes. Check "
        "num-detected-classes, or write a parser with tare/video_parser.h. An export for poses or "
        "turned boxes must keep its metadata.",
        shapes_of(shapes), config.parser, config.classes);
  }
  if (BoxParser parser = detectnet_parser(shapes)) return parser;
  if (BoxParser parser = boxes_and_scores_parser(shapes)) return parser;
  fail(
      "the outputs are {}, and not DetectNet's 'cov' and 'bbox'. For a YOLO, set "
      "parse-bbox-func-name=NvDsInferParseYolo; for a model that finds no boxes, network-type.",
      shapes_of(shapes));
}

}  // namespace

void check_parser(const InferConfig& config) {
  if (is_built_in(config)) return;
  if (config.kind == Kind::kSegmenter) {
    fail(ErrorCode::kUnsupported,
         "the parser '{}' is not built in. Scores and class indices are decoded without one, so "
         "remove parse-segmentation-func-name, or take the raw outputs with network-type=100 and "
         "output-tensor-meta=1.",
         config.parser);
  }
  const UserParser found(config);
}

BoxParser choose_box_parser(const InferConfig& config, Outputs shapes) {
  if (!is_built_in(config)) return users_box_parser(config);
  if (!config.exported) return parser_by_name(config, shapes);
  const Export& facts = *config.exported;
  if (BoxParser parser = export_parser(facts, shapes)) return parser;
  // A plain detector may have been given another ending after it was exported.
  if (facts.task == Export::Task::kDetect && !facts.is_detr) {
    if (BoxParser parser = efficient_nms_parser(shapes)) return parser;
    if (!config.is_bare) return parser_by_name(config, shapes);
  }
  fail(ErrorCode::kUnsupported,
       "the model's metadata says that its task is '{}', with {} classes, but tare can read no "
       "boxes for that in its outputs, {}",
       facts.task_name, facts.names.size(), shapes_of(shapes));
}

ClassParser choose_class_parser(const InferConfig& config, int width, int height) {
  const float threshold = std::max(config.classifier_threshold, 0.0F);
  if (!is_built_in(config)) {
    return [=, parse = UserParser(config)](Outputs outputs) mutable {
      std::vector<Finding> found;
      for (const TareParserObject& object : parse(outputs, width, height)) {
        if (object.score > threshold) found.push_back({0, object.class_id, object.score});
      }
      return found;
    };
  }
  return [threshold](Outputs outputs) {
    std::vector<Finding> found;
    for (int64_t i = 0; i < std::ssize(outputs); ++i) {
      const std::span<const float> scores = outputs[i].values;
      const auto best = std::max_element(scores.begin(), scores.end(), ranks_below);
      if (best != scores.end() && *best > threshold) {
        found.push_back({static_cast<int>(i), static_cast<int>(best - scores.begin()), *best});
      }
    }
    return found;
  };
}

}  // namespace tare::vision
