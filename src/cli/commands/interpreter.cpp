#include "cli/commands/interpreter.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "cli/commands/findings.h"
#include "vision/decode/decoder.h"
#include "vision/decode/plain_outputs.h"
#include "vision/decode/records.h"

namespace tare::cli {
namespace {

using vision::Finding;
using vision::Output;
using vision::OutputReader;
using vision::Regions;

constexpr double kUsualThreshold = 0.25;
constexpr int64_t kMostMaskBytes = 256 * kMiB;
constexpr int64_t kMaskShare =
    32;  // of the room that is left, since masks are many times larger as JSON

// At their present shapes.
std::vector<Output> outputs_of(Session& session) {
  std::vector<Output> outputs;
  for (const Port& port : session.engine().outputs()) {
    if (!port.name.ends_with(".count"))
      outputs.push_back({port.name, port.type, session.shape(port.name)});
  }
  return outputs;
}

OutputReader reader_of(Session& session, const std::vector<Output>& outputs,
                       int64_t working_bytes) {
  const Device device = session.engine().device();
  session.headroom().claim(OutputReader::buffer_bytes(outputs, device) + working_bytes,
                           "decoding the outputs");
  return {outputs, device};
}

vision::Verdict verdict_of(const Finding& found, const vision::Names& names) {
  const bool is_named = found.label < std::ssize(names) && !names[found.label].empty();
  return {0, found.label, is_named ? names[found.label] : std::to_string(found.label), found.score};
}

Regions whole_picture(const Session& session) {
  if (!session.picture()) return {{}};
  const Image& image = session.picture()->image();
  return {{.box = {0, 0, image.width(), image.height()}}};
}

void add_objects(Json& result, const Regions& regions) {
  Json::Array boxes;
  for (const vision::Region& object : std::span(regions).subspan(1)) {
    const Rect& box = object.box;
    boxes.emplace_back(Json::Object{{"class", object.detection.class_id},
                                    {"label", object.detection.label},
                                    {"score", object.detection.score},
                                    {"box", Dims{box.left, box.top, box.width, box.height}}});
  }
  result = vision::describe(std::move(result.set("boxes", boxes)), regions);
}

}  // namespace

void Interpreter::declare(Options& options) {
  options.option("--labels", "FILE", "Names of classes: print the best five, or name the boxes",
                 labels_path_);
  options.option("--draw", "FILE.png", "Draw the objects, or a segmentation mask, on the picture",
                 drawing_);
  options.number("--threshold", "X", "The score that a box must pass (default: 0.25)", threshold_);
}

void Interpreter::read_labels() {
  if (!labels_path_.empty()) labels_.emplace(labels_path_);
}

vision::Names Interpreter::names_for(int64_t classes) const {
  if (!labels_) return {};
  vision::Names names = labels_->names(classes);
  if (std::ssize(names) == classes) return names;
  fail("{} has {} labels, and the network has {} classes", labels_path_, names.size(), classes);
}

std::string Interpreter::interpret(Session& session, Json* result) const {
  if (!drawing_.empty() && !session.picture()) {
    fail(ErrorCode::kInvalidArgument, "--draw needs a JPEG or PNG input to draw on");
  }
  std::optional<Regions> regions = exported_objects(session);
  if (!regions) regions = plain_objects(session);
  const bool has_objects = regions.has_value();
  std::string text;
  if (!has_objects) {
    if (threshold_ > 0) warn("--threshold is for boxes in a picture, and this run gives none");
    regions = whole_picture(session);
    const bool classifies =
        session.exported() && session.exported()->task == Export::Task::kClassify;
    if (labels_ || classifies) text = show_classes(session, regions->front(), result);
    if (!drawing_.empty() && text.empty()) regions->front().masks.push_back(mask_of(session));
  }

  const Headroom headroom = session.headroom();
  session.close();
  if (!drawing_.empty()) draw_findings(session.picture()->image(), *regions, drawing_, headroom);
  if (!has_objects) return text;
  if (result != nullptr) add_objects(*result, *regions);
  if (regions->size() > 1) return table_of_objects(*regions);
  return fmt::format("No box scores above {}.\n", threshold_ > 0 ? threshold_ : kUsualThreshold);
}

std::optional<Regions> Interpreter::exported_objects(Session& session) const {
  if (!session.picture() || !session.exported() || !session.exported()->finds_objects())
    return std::nullopt;
  const ImageTensor& picture = *session.picture();
  Export facts = *session.exported();
  if (labels_) facts.names = names_for(std::ssize(facts.names));
  vision::InferConfig config = vision::config_of_export(facts, session.path(), {}, warn);
  if (threshold_ > 0) config.all_classes.threshold = static_cast<float>(threshold_);

  std::vector<Output> shapes = outputs_of(session);
  for (Output& output : shapes) {
    if (!output.dims.empty() && output.dims[0] == picture.dims()[0])
      output.dims.erase(output.dims.begin());
  }
  std::optional<vision::Decoder> decoder;
  const Status made =
      guarded([&] { decoder.emplace(config, shapes, picture.width(), picture.height(), warn); });
  if (!made && (labels_ || !drawing_.empty())) unwrap(made);
  if (!made) warn(made.error().message);  // the raw outputs may be all that is wanted
  if (!made) return std::nullopt;

  OutputReader reader = reader_of(session, shapes, decoder->working_bytes());
  if (decoder->mask_bytes() > 0) {
    decoder->allow_masks(std::clamp(session.headroom().bytes() / kMaskShare, kKiB, kMostMaskBytes));
  }
  Regions regions = whole_picture(session);
  decoder->decode(reader.read(session.context(), 0), picture.placement(), regions, 0);
  return regions;
}

std::optional<Regions> Interpreter::plain_objects(Session& session) const {
  std::vector<Output> shapes = outputs_of(session);
  std::erase_if(shapes, [](const Output& output) {
    return output.name != "boxes" && output.name != "scores";
  });
  if (shapes.size() == 2 && shapes[0].name != "boxes") std::swap(shapes[0], shapes[1]);
  if (!session.picture() || shapes.size() != 2 ||
      !vision::holds_boxes(shapes[0].dims, shapes[1].dims))
    return std::nullopt;

  const vision::Names names = names_for(shapes[1].dims[2]);
  OutputReader reader =
      reader_of(session, shapes, shapes[1].dims[1] * vision::Candidates::kBytesEach);
  const vision::Outputs outputs = reader.read(session.context(), 0);
  std::vector<Finding> found = vision::best_boxes(
      outputs[0], outputs[1], static_cast<float>(threshold_ > 0 ? threshold_ : kUsualThreshold));
  if (found.size() > vision::Candidates::kMostObjects) {
    found.resize(vision::Candidates::kMostObjects);
    warn(fmt::format("only the best {} boxes are kept; raise --threshold", found.size()));
  }
  Regions regions = whole_picture(session);
  const Rect whole = regions[0].box;
  for (const Finding& each : found) {
    const auto [left, top, right, bottom] = each.box;
    if (std::min(right - left, bottom - top) > 8) {
      warn(
          "the output 'boxes' is not from 0 to 1, so it is not read as boxes; a config can name "
          "its parser");
      return std::nullopt;
    }
    const auto pixels = [](float fraction, int size) {
      return static_cast<int>(
          std::lround(std::clamp(fraction, -16.0F, 16.0F) * static_cast<float>(size)));
    };
    regions.push_back({{pixels(left, whole.width), pixels(top, whole.height),
                        pixels(right - left, whole.width), pixels(bottom - top, whole.height)},
                       0,
                       verdict_of(each, names)});
  }
  return regions;
}

std::string Interpreter::show_classes(Session& session, vision::Region& whole, Json* result) const {
  const auto names_of = [&](const Output& output) {
    return labels_ ? labels_->names(vision::classes_in(output.dims)) : session.exported()->names;
  };
  const std::vector<Output> outputs = outputs_of(session);
  const auto scores = std::find_if(outputs.begin(), outputs.end(), [&](const Output& output) {
    return std::ssize(names_of(output)) == vision::classes_in(output.dims);
  });
  if (scores == outputs.end()) {
    fail("{} has {} labels, but no output has that many classes: {}",
         labels_ ? labels_path_ : session.path(), names_of({}).size(), vision::shapes_of(outputs));
  }
  const vision::Names names = names_of(*scores);
  OutputReader reader = reader_of(session, {*scores}, 0);
  std::string text;
  Json::Array list;
  int item = 0;
  for (const Finding& best :
       vision::best_classes(reader.read(session.context(), 0)[0].values, std::ssize(names))) {
    const vision::Verdict verdict = verdict_of(best, names);
    if (whole.classes.empty()) whole.classes.push_back(verdict);
    if (std::exchange(item, best.item) != best.item) text += "\n";
    text += fmt::format("{:6.1f} %  {}\n", 100 * best.score, verdict.label);
    list.emplace_back(Json::Object{{"item", best.item},
                                   {"class", best.label},
                                   {"label", verdict.label},
                                   {"score", best.score}});
  }
  if (result != nullptr) result->set("classes", list);
  return text;
}

vision::Mask Interpreter::mask_of(Session& session) const {
  const ImageTensor& picture = session.picture().value();
  if (picture.placement().to != Rect{0, 0, picture.width(), picture.height()}) {
    fail(ErrorCode::kUnsupported, "--draw cannot show the outputs of an export for the task '{}'",
         session.exported()->task_name);
  }
  const std::vector<Output> outputs = outputs_of(session);
  for (const Output& output : outputs) {
    if (!vision::holds_mask(output.dims, picture.width(), picture.height())) continue;
    const int64_t count = element_count(output.dims);
    const int64_t classes = output.dims.size() == 4 ? std::min(output.dims[1], output.dims[3]) : 1;
    return vision::best_mask(reader_of(session, {output}, count / output.dims[0] / classes)
                                 .read(session.context(), 0)[0]);
  }
  fail(
      "--draw needs a model with Ultralytics' metadata, outputs called 'boxes' and 'scores', or a "
      "mask of the input's shape, and these are {}. For other detectors, use --config.",
      vision::shapes_of(outputs));
}

}  // namespace tare::cli
