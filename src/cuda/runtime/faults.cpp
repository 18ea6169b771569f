#include "cuda/runtime/faults.h"

#include <algorithm>

#include "cuda/runtime/driver.h"

namespace tare::cuda {

Faults::Faults(const std::vector<Step>& steps) {
  for (const Step& step : steps) {
    if (may_fault(step.call)) steps_.push_back(&step);
  }
  if (steps_.empty()) return;
  memory_ = allocate_pinned(std::ssize(steps_) * int64_t{sizeof(int)});
  clear();
}

void Faults::clear() const { std::fill_n(words(), steps_.size(), 0); }

int* Faults::word_of(const Step& step) const {
  const auto found = std::lower_bound(steps_.begin(), steps_.end(), &step);
  return found != steps_.end() && *found == &step ? words() + (found - steps_.begin()) : nullptr;
}

void Faults::check() const {
  int* const end = words() + steps_.size();
  const int* set = std::find_if(words(), end, [](int word) { return word != 0; });
  if (set == end) return;
  const Step& step = *steps_[set - words()];
  clear();
  fail(ErrorCode::kInvalidArgument, "'{}': an index is out of range", step.name);
}

}  // namespace tare::cuda
