#include "cli/common/sample_flags.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "base/numbers.h"
#include "base/units.h"
#include "quantise/samples.h"

namespace tare::cli {
namespace {

// "0.5" or "0.485,0.456,0.406".
std::array<float, 3> parse_channels(const std::string& text) {
  std::vector<float> values;
  for (size_t begin = 0; begin <= text.size();) {
    const size_t end = std::min(text.find_first_of(",;", begin), text.size());
    values.push_back(static_cast<float>(parse_number(text.substr(begin, end - begin))));
    begin = end + 1;
  }
  if (values.size() == 1) values.resize(3, float{values[0]});
  if (values.size() != 3) fail("'{}' has {} numbers; give one, or three", text, values.size());
  return {values[0], values[1], values[2]};
}

Calibration::Method parse_method(const std::string& text) {
  constexpr std::array<std::string_view, 4> kNames = {"least-error", "minmax", "percentile",
                                                      "entropy"};
  const auto* const found = std::find(kNames.begin(), kNames.end(), text);
  if (found == kNames.end()) fail("'{}' is not least-error, minmax, percentile or entropy", text);
  return static_cast<Calibration::Method>(found - kNames.begin());
}

// A bar that is drawn over itself on a terminal; in a log, a line for each stage.
void show_calibrating(std::string_view stage, size_t done, size_t total) {
  constexpr size_t kWidth = 30;
  if (isatty(STDERR_FILENO) == 0 && done != total) return;
  if (total == 0) return print(stderr, "{} {}\r", stage, done);
  print(stderr, "{} [{:<{}}] {} of {}{}", stage, std::string(kWidth * done / total, '#'), kWidth,
        done, total, done < total ? '\r' : '\n');
}

std::string summary_of(const CalibrationResult& result) {
  const auto kept = std::count_if(result.tensors.begin(), result.tensors.end(),
                                  [](const auto& tensor) { return tensor.kept; });
  return fmt::format(
      "Calibrated on {} batches: {} of {} tensors are quantised. The outputs' relative error on "
      "the first is {:.1f} %; `tare check` lists it by layer.",
      result.batches, std::ssize(result.tensors) - kept, result.tensors.size(), 100 * result.error);
}

}  // namespace

void PictureFlags::declare(Options& options, Calibration& calibration) {
  Normalization& how = normalization;
  const size_t first = options.entries.size();
  options.option(
      "--scale", "X", "Multiplies each pixel, which is 0 to 255 (default: 1/255)",
      [&](const std::string& text) { how.scale = static_cast<float>(parse_number(text)); });
  options.option("--mean", "A,B,C", "Is then subtracted from each channel",
                 [&](const std::string& text) { how.mean = parse_channels(text); });
  options.option("--std", "A,B,C", "Then divides each channel", [&](const std::string& text) {
    how.deviation = parse_channels(text);
    if (std::count(how.deviation.begin(), how.deviation.end(), 0.0F) > 0) fail("it cannot be 0");
  });
  options.flag("--bgr", "The network takes blue first; so do --mean and --std", how.bgr);
  for (Options::Entry& entry : std::span(options.entries).subspan(first)) {
    entry.group = "Options for JPEG and PNG inputs";
    entry.take = [this, &calibration, name = entry.names,
                  take = entry.take](const std::string& text) {
      given.push_back(name);
      take(text);
      calibration.pictures = {normalization.scale, normalization.mean, normalization.deviation,
                              normalization.bgr};
    };
  }
}

void CalibrationFlags::declare(Options& options, Calibration& calibration) {
  calibration.on_progress = show_calibrating;
  calibration.on_result = [this](const CalibrationResult& result) {
    result_ = result;
    note(summary_of(result));
  };
  options.option("--calibrate", "PATH",
                 "Samples for int8 or fp8: a folder of pictures, a .npy or a .npz; or a TensorRT "
                 "calibration cache",
                 [this, &calibration](const std::string& path) {
                   if (quantise::names_samples(path)) {
                     calibration.path = path;
                     has_samples_ = true;
                   } else {
                     const std::string text = read_file(path, 64 * kMiB);
                     calibration.ranges = at_place(
                         path, [&] { return unwrap(read_calibration_cache(text)).ranges; });
                   }
                 });
  options.option(
      "--calibrate-method", "METHOD", "least-error (default), minmax, percentile or entropy",
      [&calibration](const std::string& text) { calibration.method = parse_method(text); });
  options.number("--calibrate-tolerance", "X",
                 "The outputs' relative error above which layers stay in floats (default: 0.03)",
                 calibration.tolerance);
}

Json CalibrationFlags::result_json() const {
  if (!result_) return {};
  Json::Array tensors;
  for (const auto& [name, harm, kept] : result_->tensors) {
    tensors.emplace_back(Json::Object{{"name", name}, {"harm", harm}, {"kept", kept}});
  }
  return Json::Object{
      {"batches", result_->batches}, {"error", result_->error}, {"tensors", tensors}};
}

std::string CalibrationFlags::harm_table() const {
  if (!result_) return {};
  std::string text = "The outputs' relative error with one tensor quantised, the worst first:\n";
  for (const auto& [name, harm, kept] : result_->tensors) {
    text += fmt::format("  {:6.2f} %  {}{}\n", 100 * harm, name, kept ? " (kept in floats)" : "");
  }
  return text;
}

std::string CalibrationFlags::saved() const {
  if (!result_) return {};
  Json::Array ranges;
  for (const auto& [name, range] : result_->ranges) {
    ranges.emplace_back(
        Json::Array{name, double{range.low}, double{range.high},
                    std::vector<double>(range.factors.begin(), range.factors.end())});
  }
  return result_json().set("ranges", ranges).dump(-1);
}

void CalibrationFlags::restore(const std::string& saved) {
  if (saved.empty()) return;
  const Json json = Json::parse(saved);
  const auto real = [](const Json& number) { return number.number().value_or(INFINITY); };
  CalibrationResult result{.batches = json["batches"].integer().value_or(0),
                           .error = real(json["error"])};
  for (const Json& tensor : json["tensors"].items()) {
    result.tensors.push_back({tensor["name"].string().value_or(""), real(tensor["harm"]),
                              tensor["kept"].boolean() == true});
  }
  for (const Json& entry : json["ranges"].items()) {
    const Json::Array& fields = entry.items();
    TensorRange& range = result.ranges[fields[0].string().value_or("")];
    range = {static_cast<float>(real(fields[1])), static_cast<float>(real(fields[2]))};
    for (const Json& factor : fields[3].items())
      range.factors.push_back(static_cast<float>(real(factor)));
  }
  result_ = std::move(result);
}

}  // namespace tare::cli
