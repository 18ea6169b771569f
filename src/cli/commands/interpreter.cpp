#include "cli/commands/interpreter.h"

#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "vision/decode/findings.h"
#include "vision/decode/labels.h"

namespace tare::cli {
namespace {

Array read_floats(Session& session, const Port& port) {
  return read_output(session.context(), port.name, port.type).converted(DataType::kFloat32);
}

template <class Test>
const Port* find_output(const Session& session, Test test) {
  const std::vector<Port>& outputs = session.engine().outputs();
  const auto found = std::find_if(outputs.begin(), outputs.end(), test);
  return found == outputs.end() ? nullptr : &*found;
}

std::string output_shapes(Session& session) {
  std::string shapes;
  for (const Port& port : session.engine().outputs()) {
    shapes += fmt::format("{}'{}' is {}", shapes.empty() ? "" : ", ", port.name,
                          text(session.shape(port.name)));
  }
  return shapes;
}

}  // namespace

void Interpreter::declare(Options& options) {
  options.option("--labels", "FILE", "Names of classes: print the best five, or name the boxes",
                 labels_path_);
  options.option("--draw", "FILE.png", "Draw the boxes, or a segmentation mask, on the picture",
                 drawing_);
  options.number("--threshold", "X", "The score that a box must pass (default: 0.25)", threshold_);
}

void Interpreter::read_labels() {
  if (!labels_path_.empty()) labels_ = tare::read_labels(labels_path_);
}

std::string Interpreter::interpret(Session& session, Json& result) const {
  if (!drawing_.empty() && !session.picture()) {
    fail(ErrorCode::kInvalidArgument, "--draw needs a JPEG or PNG input to draw on");
  }
  const Port* boxes = find_output(session, [](const Port& port) { return port.name == "boxes"; });
  const Port* scores = find_output(session, [](const Port& port) { return port.name == "scores"; });
  if (session.picture() && boxes != nullptr && scores != nullptr &&
      holds_boxes(session.shape("boxes"), session.shape("scores"))) {
    return show_boxes(session, *boxes, *scores, result);
  }
  if (!drawing_.empty()) show_mask(session);
  return labels_.empty() ? "" : show_classes(session, result);
}

std::string Interpreter::show_boxes(Session& session, const Port& boxes, const Port& scores,
                                    Json& result) const {
  const int64_t classes = scores.max.back();
  if (!labels_.empty() && std::ssize(labels_) != classes) {
    fail("{} has {} labels, and the network has {} classes", labels_path_, labels_.size(), classes);
  }
  const std::vector<Finding> found = best_boxes(
      read_floats(session, boxes), read_floats(session, scores), static_cast<float>(threshold_));
  const Image& image = session.picture()->image();
  std::string text = fmt::format("{:<20}{:>6}{:>7}{:>7}{:>7}{:>7}\n", "label", "score", "left",
                                 "top", "width", "height");
  Json::Array list;
  for (const Finding& finding : found) {
    const auto [x0, y0, x1, y1] = finding.box;
    const auto width = static_cast<float>(image.width());
    const auto height = static_cast<float>(image.height());
    const Dims box = {std::lround(x0 * width), std::lround(y0 * height),
                      std::lround((x1 - x0) * width), std::lround((y1 - y0) * height)};
    const std::string label =
        labels_.empty() ? std::to_string(finding.label) : labels_[finding.label];
    text += fmt::format("{:<20}{:6.3f}{:7}{:7}{:7}{:7}\n", label, finding.score, box[0], box[1],
                        box[2], box[3]);
    list.emplace_back(Json::Object{
        {"class", finding.label}, {"label", label}, {"score", finding.score}, {"box", box}});
  }
  result.set("boxes", list);
  if (!drawing_.empty()) {
    Canvas canvas = read_canvas(image);
    draw_boxes(canvas, found);
    write_png(drawing_, canvas);
  }
  return found.empty() ? fmt::format("No box scores above {}.\n", threshold_) : text;
}

std::string Interpreter::show_classes(Session& session, Json& result) const {
  const int64_t classes = std::ssize(labels_);
  const Port* scores = find_output(
      session, [&](const Port& port) { return holds_classes(session.shape(port.name), classes); });
  if (scores == nullptr) {
    fail("{} has {} labels, but no output has that many classes: {}", labels_path_, classes,
         output_shapes(session));
  }
  std::string text;
  Json::Array list;
  int64_t item = 0;
  for (const Finding& best : best_classes(read_floats(session, *scores), classes)) {
    if (best.item != item) text += "\n";
    item = best.item;
    text += fmt::format("{:6.1f} %  {}\n", 100 * best.score, labels_[best.label]);
    list.emplace_back(Json::Object{{"item", best.item},
                                   {"class", best.label},
                                   {"label", labels_[best.label]},
                                   {"score", best.score}});
  }
  result.set("classes", list);
  return text;
}

void Interpreter::show_mask(Session& session) const {
  const Port* mask =
      find_output(session, [&](const Port& port) { return holds_mask(session.shape(port.name)); });
  if (mask == nullptr) {
    fail("--draw needs outputs called 'boxes' and 'scores', or one with a height and a width: {}",
         output_shapes(session));
  }
  Canvas canvas = read_canvas(session.picture()->image());
  draw_mask(canvas, read_floats(session, *mask), !is_float(mask->type));
  write_png(drawing_, canvas);
}

}  // namespace tare::cli
