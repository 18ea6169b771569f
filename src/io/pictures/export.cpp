#include "io/pictures/export.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>

#include "base/failure.h"
#include "base/json.h"
#include "base/units.h"
#include "io/tensors/wire.h"

namespace tare {
namespace {

constexpr int kMostNames = 1 << 20;
constexpr int64_t kLargestEntry = 4 * kMiB;
constexpr std::array<std::string_view, 11> kExportKeys = {
    "args",  "author",    "channels", "description", "end2end", "head",
    "imgsz", "kpt_shape", "names",    "stride",      "task"};

// The same value as JSON, which differs in its quotes, its keys and a few escapes.
std::string literal_as_json(std::string_view text) {
  std::string json;
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quote == 0 && std::isdigit(static_cast<uint8_t>(c)) != 0) {
      const size_t end = std::min(text.find_first_not_of("0123456789", i), text.size());
      json += fmt::format("\"{}\"", text.substr(i, end - i));
      i = end - 1;
    } else if (quote == 0 ? c == '\'' || c == '"' : c == quote) {
      quote = quote == 0 ? c : '\0';
      json += '"';
    } else if (c == '\\' && i + 1 < text.size()) {
      const char next = text[++i];
      if (next == 'U') i += 8;  // Python spells out only what cannot be printed
      json += next == '\''  ? "'"
              : next == 'x' ? "\\u00"
              : next == 'U' ? "\\ufffd"
                            : std::string{c, next};
    } else {
      json += c == '"' ? "\\\"" : std::string{c};
    }
  }
  return json;
}

std::optional<int> natural_in(std::string_view text, int most) {
  int number = -1;
  const bool is_whole = std::from_chars(text.begin(), text.end(), number).ptr == text.end();
  return is_whole && number >= 0 && number <= most ? std::optional(number) : std::nullopt;
}

class ExportReader {
 public:
  explicit ExportReader(const Metadata& metadata) : values_(metadata.begin(), metadata.end()) {}

  std::string text(const std::string& key) { return values_[key]; }

  // "32", or "[640, 480]". Empty if there is no such key.
  std::vector<int> numbers(const std::string& key, size_t most_count, int most) {
    const std::string value = text(key);
    std::vector<int> numbers;
    for (size_t at = value.find_first_not_of("[(], "); at != value.npos;) {
      const size_t end = value.find_first_of("[(], ", at);
      numbers.push_back(natural_in(value.substr(at, end - at), most).value_or(0));
      if (numbers.back() == 0 || numbers.size() > most_count) refuse(key);
      at = value.find_first_not_of("[(], ", end);
    }
    return numbers;
  }

  [[noreturn]] void refuse(const std::string& key) {
    fail("the model's metadata has {}={:.80}, which is not as Ultralytics writes it", key,
         text(key));
  }

 private:
  std::map<std::string, std::string> values_;
};

bool is_export(const Metadata& metadata) {
  ExportReader reader(metadata);
  return !reader.text("names").empty() &&
         (!reader.text("stride").empty() || reader.text("author") == "Ultralytics");
}

}  // namespace

Metadata export_metadata(std::shared_ptr<const File> file) {
  constexpr uint32_t kMetadataProps = 14;
  WireFile wire(std::move(file));
  std::map<std::string, std::string> found;
  for (Message model(wire, wire.whole()); model.next();) {
    if (model.field() != kMetadataProps) continue;
    std::array<std::string, 2> entry;  // its key and its value
    for (Message fields = model.message(); fields.next();) {
      if ((fields.field() == 1 || fields.field() == 2) &&
          fields.payload().size() <= kLargestEntry) {
        entry[fields.field() - 1] = fields.text();
      }
    }
    if (std::count(kExportKeys.begin(), kExportKeys.end(), entry[0]) > 0)
      found[entry[0]] = entry[1];
  }
  const Metadata metadata(found.begin(), found.end());
  return is_export(metadata) ? metadata : Metadata();
}

std::optional<std::vector<std::string>> names_in_literal(std::string_view text) {
  const Result<Json> json = guarded([&] { return Json::parse(literal_as_json(text)); });
  if (!json) return std::nullopt;
  std::vector<std::string> names;
  for (const Json& name : json->items()) {
    if (!name.string()) return std::nullopt;
    names.push_back(*name.string());
  }
  for (const auto& [key, name] : json->members()) {
    const std::optional<int> number = natural_in(key, kMostNames);
    if (!number || !name.string()) return std::nullopt;
    names.resize(std::max<size_t>(names.size(), *number + 1));
    names[*number] = *name.string();
  }
  return names.empty() ? std::nullopt : std::optional(names);
}

std::optional<Export> Export::of(const Metadata& metadata) {
  constexpr std::array<std::string_view, 5> kTasks = {"detect", "segment", "pose", "obb",
                                                      "classify"};
  constexpr int kLargest = 1 << 14;
  if (!is_export(metadata)) return std::nullopt;
  ExportReader reader(metadata);
  Export facts = {.task_name = reader.text("task")};
  facts.has_objectness = facts.task_name.empty();
  if (!facts.has_objectness) {
    facts.task = static_cast<Task>(std::find(kTasks.begin(), kTasks.end(), facts.task_name) -
                                   kTasks.begin());
  }
  std::optional<std::vector<std::string>> names = names_in_literal(reader.text("names"));
  if (!names) reader.refuse("names");
  facts.names = *std::move(names);
  for (const int stride : reader.numbers("stride", 1, kLargest)) facts.stride = stride;
  for (const int channels : reader.numbers("channels", 1, kLargest)) facts.channels = channels;
  if (const std::vector<int> size = reader.numbers("imgsz", 2, kLargest); !size.empty()) {
    facts.height = size.front();
    facts.width = size.back();
  }
  if (facts.task == Task::kPose) {
    const std::vector<int> shape = reader.numbers("kpt_shape", 2, kLargest);
    if (shape.size() != 2 || shape[1] < 2 || shape[1] > 3) reader.refuse("kpt_shape");
    facts.points = shape[0];
    facts.point_fields = shape[1];
  }
  facts.picks_boxes = reader.text("end2end") == "True" ||
                      reader.text("args").find("'nms': True") != std::string::npos;
  // Older releases name no head, and their descriptions start "Ultralytics rtdetr-l model".
  std::string model = reader.text("head");
  facts.names_its_head = !model.empty();
  if (model.empty()) model = reader.text("description");
  model.resize(std::min(model.find(" model"), model.size()));
  facts.is_detr = model.find("DETR") != model.npos || model.find("detr") != model.npos;
  return facts;
}

Fit Export::fit() const {
  if (task == Task::kClassify) return Fit::kCrop;
  return is_detr ? Fit::kStretch : Fit::kLetterbox;
}

}  // namespace tare
