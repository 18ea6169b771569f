// The records of a run of any length, in memory that does not grow: all but the latest are in a
// temporary file.
#pragma once

#include <array>
#include <bit>
#include <functional>
#include <optional>
#include <vector>

#include "base/file.h"
#include "base/temporary_path.h"

namespace tare::cli {

template <class Record>
class Series {
 public:
  int64_t size() const { return stored_ + std::ssize(latest_); }

  void add(const Record& record) {
    latest_.push_back(record);
    if (latest_.size() < kPiece) return;
    if (!file_) file_.emplace(path_.emplace().path());
    file_->write(std::as_bytes(std::span(latest_)));
    stored_ += kPiece;
    latest_.clear();
  }

  template <class Visit>
  void each(Visit visit) const {
    if (stored_ > 0) {
      const File file(path_->path());
      std::vector<Record> piece(kPiece);
      for (int64_t done = 0; done < stored_; done += kPiece) {
        file.read(done * sizeof(Record), std::as_writable_bytes(std::span(piece)));
        for (const Record& record : piece) visit(record);
      }
    }
    for (const Record& record : latest_) visit(record);
  }

  // Below, `part` gives a record's float, which is not negative.

  template <class Part = std::identity>
  double sum(Part part = {}) const {
    double total = 0;
    each([&](const Record& record) { total += std::invoke(part, record); });
    return total;
  }

  // The values that sorting would put at these places. Their bits are found from the top, a digit
  // in each pass.
  template <class Part = std::identity>
  std::vector<float> sorted_at(std::vector<int64_t> places, Part part = {}) const {
    std::vector<uint32_t> found(places.size());
    for (int shift = 24; shift >= 0; shift -= 8) {
      std::vector<std::array<int64_t, 256>> counts(places.size());
      each([&](const Record& record) {
        const uint32_t top = std::bit_cast<uint32_t>(float{std::invoke(part, record)}) >> shift;
        for (size_t i = 0; i < found.size(); ++i) counts[i][top & 255] += top >> 8 == found[i];
      });
      for (size_t i = 0; i < found.size(); ++i) {
        uint32_t digit = 0;
        while (places[i] >= counts[i].at(digit)) places[i] -= counts[i][digit++];
        found[i] = found[i] << 8 | digit;
      }
    }
    std::vector<float> values;
    for (const uint32_t bits : found) values.push_back(std::bit_cast<float>(bits));
    return values;
  }

 private:
  static constexpr int64_t kPiece = 4096;

  std::vector<Record> latest_;
  int64_t stored_ = 0;
  std::optional<TemporaryPath> path_;
  std::optional<NewFile> file_;
};

}  // namespace tare::cli
