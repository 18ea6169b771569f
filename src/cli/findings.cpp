#include "cli/findings.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/failure.h"

namespace tare::cli {
namespace {

constexpr size_t kBest = 5;

Array read_floats(Session& session, const Port& port) {
  const Array array(port.type, session.shape(port.name));
  unwrap(session.context().read(port.name, array.bytes()));
  return array.converted(DataType::kFloat32);
}

void make_probabilities(std::span<float> scores) {
  const auto [least, most] = std::minmax_element(scores.begin(), scores.end());
  if (*least >= 0 && *most <= 1) return;
  const float top = *most;
  for (float& score : scores) score = std::exp(score - top);
  const float sum = std::accumulate(scores.begin(), scores.end(), 0.0F);
  for (float& score : scores) score /= sum;
}

// [classes] or [items, classes], with any number of extents of 1 after them.
bool holds_scores(Dims dims, int64_t classes) {
  while (dims.size() > 2 && dims.back() == 1) dims.pop_back();
  return !dims.empty() && dims.size() <= 2 && dims.back() == classes;
}

}  // namespace

std::vector<Finding> best_classes(Session& session, size_t count) {
  std::string shapes;
  for (const Port& port : session.engine().outputs()) {
    const Dims dims = session.shape(port.name);
    shapes += fmt::format("{}'{}' is {}", shapes.empty() ? "" : ", ", port.name, text(dims));
    if (!holds_scores(dims, static_cast<int64_t>(count))) continue;

    const Array all = read_floats(session, port);
    std::vector<Finding> best;
    for (int64_t item = 0; item * count < all.count(); ++item) {
      const std::span<float> scores = all.as<float>().subspan(item * count, count);
      make_probabilities(scores);
      for (size_t rank = 0; rank < std::min(kBest, count); ++rank) {
        const auto top = std::max_element(scores.begin(), scores.end());
        best.push_back({item, top - scores.begin(), std::exchange(*top, -1.0F)});
      }
    }
    return best;
  }
  fail("there are {} labels, but no output has that many classes: {}", count, shapes);
}

}  // namespace tare::cli
