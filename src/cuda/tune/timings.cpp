#include "cuda/tune/timings.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cmath>

#include "base/failure.h"
#include "base/json.h"
#include "base/units.h"
#include "graph/ops/gather.h"
#include "graph/ops/scatter.h"

namespace tare::cuda {
namespace {

constexpr int kFormat = 1;
constexpr int64_t kLargestFile = 256 * kMiB;

std::string list_of(const Shape& numbers) {
  std::string list;
  for (const Dim& number : numbers) list += (list.empty() ? "" : ",") + number.text();
  return list;
}

std::string describe(const Strided& tensor) {
  std::string line = fmt::format("{} {}", name_of(tensor.type), text(tensor.shape));
  if (tensor.constant) return line + " constant";
  if (!is_constant(tensor.shape)) {
    Dims usual;
    for (const Dim& extent : tensor.shape) usual.push_back(extent.at_usual());
    line += fmt::format(" usually {} at most {}", text(usual), text(dims_at_max(tensor.shape)));
  }
  return fmt::format("{} strides {} aligned {}", line, list_of(tensor.strides), tensor.alignment);
}

// A stored key never changes. Whether indices are checked is no part of one.
Shape attributes_in_key(const Problem& problem) {
  Shape numbers = problem.op->signature();
  if (problem.op->as<ops::Gather>() || problem.op->as<ops::Scatter>()) numbers.resize(2);
  return numbers;
}

// Times are kept as the file shows them, so that a later build reads exactly what this one used.
double to_nanoseconds(double microseconds) { return std::round(microseconds * 1000) / 1000; }

Timings::Entry entry_of(const Json& json) {
  if (const auto reason = json["rejected"].string(); reason && !reason->empty()) {
    return {.rejected = *reason};
  }
  const double microseconds = json["us"].number().value_or(-1);
  if (!(microseconds >= 0 && microseconds < 1e12)) fail("\"us\" must be a time in microseconds");
  return {microseconds, json["estimated_us"].number().value_or(0)};
}

// Builds that share a file take turns at saving it. Each save makes a new file, so the lock is on
// the folder. Without one, the worst is that some times are measured again.
class FolderLock {
 public:
  explicit FolderLock(const std::string& file)
      : descriptor_(
            open((file.substr(0, file.rfind('/') + 1) + ".").c_str(), O_RDONLY | O_CLOEXEC)) {
    flock(descriptor_, LOCK_EX);
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() { close(descriptor_); }

 private:
  int descriptor_;
};

}  // namespace

std::string describe(const Problem& problem) {
  std::string line = fmt::format("{}({})", problem.op->name(), list_of(attributes_in_key(problem)));
  for (int view = 0; view < problem.scratch_view(); ++view) {
    line += view == problem.output_view() ? " -> " : "; ";
    line += describe(problem.view(view));
  }
  if (!problem.epilogue.empty()) line += " = " + problem.epilogue.text();
  // Any other arithmetic shows in the tensors' types.
  return problem.arithmetic.a == DataType::kTf32 ? line + " in tf32" : line;
}

Timings::Timings(std::string path, const Target& target)
    : path_(std::move(path)),
      gpu_(
          fmt::format("sm_{} with {} multiprocessors", target.gpu.sm, target.gpu.multiprocessors)) {
  const Status status = guarded([&] { read(); });
  if (!status) {
    fail("--tune {}: {}. Name another file, which will be created", path_, status.error().message);
  }
}

// Adds the entries that are not here yet.
void Timings::read() {
  if (access(path_.c_str(), F_OK) != 0) return;
  const std::string content = read_file(path_, kLargestFile);
  if (content.empty()) return;  // as mktemp leaves it
  const Json json = Json::parse(content);
  if (json["tare_tuning"].integer() != kFormat) fail("it is not a tuning cache that tare can read");
  if (const std::string gpu = json["gpu"].string().value_or("an unknown GPU"); gpu != gpu_) {
    fail("it holds times for {}, and the target is {}", gpu, gpu_);
  }
  for (const auto& [problem, tactics] : json["problems"].members()) {
    for (const auto& tactic : tactics.members()) {
      problems_[problem].try_emplace(
          tactic.first, at_place(tactic.first, [&] { return entry_of(tactic.second); }));
    }
  }
}

const Timings::Entries* Timings::find(const std::string& problem) const {
  const auto found = problems_.find(problem);
  return found == problems_.end() ? nullptr : &found->second;
}

void Timings::add(const std::string& problem, const std::string& tactic, Entry entry) {
  entry.microseconds = to_nanoseconds(entry.microseconds);
  entry.estimated_microseconds = to_nanoseconds(entry.estimated_microseconds);
  problems_[problem][tactic] = std::move(entry);
}

void Timings::save() const {
  const FolderLock lock(path_);
  Timings merged = *this;
  at_place(path_, [&] { merged.read(); });
  merged.write();
}

// A line for each tactic, so that the file can be read, searched and compared.
void Timings::write() const {
  const auto quoted = [](const std::string& words) { return Json(words).dump(-1); };
  std::string problems;
  for (const auto& [problem, entries] : problems_) {
    std::string lines;
    for (const auto& [tactic, entry] : entries) {
      const std::string values = entry.rejected.empty()
                                     ? fmt::format(R"("us": {}, "estimated_us": {})",
                                                   entry.microseconds, entry.estimated_microseconds)
                                     : R"("rejected": )" + quoted(entry.rejected);
      lines +=
          fmt::format("{}\n      {}: {{{}}}", lines.empty() ? "" : ",", quoted(tactic), values);
    }
    problems += fmt::format("{}\n    {}: {{{}\n    }}", problems.empty() ? "" : ",",
                            quoted(problem), lines);
  }
  write_file(
      path_,
      fmt::format("{{\n  \"tare_tuning\": {},\n  \"gpu\": {},\n  \"problems\": {{{}\n  }}\n}}\n",
                  kFormat, quoted(gpu_), problems),
      NewFile::Role::kCache);
}

}  // namespace tare::cuda
