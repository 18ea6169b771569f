// A Darknet .weights file: a short header, then bare float32 arrays in the order of the .cfg.
#pragma once

#include "import/composer.h"

namespace tare::darknet {

class Weights {
 public:
  // If it `may_stand_in` for a file that is not there, it gives arbitrary numbers.
  Weights(const std::string& path, bool may_stand_in, lower::Composer& composer);

  // The next array. Past the end it gives zeros, so that all that is needed can be counted.
  lower::Expr take(const Shape& shape, std::string_view role);
  // Very old files store a dense layer's weights as [in, out].
  bool dense_transposed() const { return dense_transposed_; }
  // Fails unless exactly the whole file was taken.
  void finish() const;

 private:
  lower::Composer& composer_;
  std::shared_ptr<const File> file_;  // null if it stands in
  int64_t header_ = 0;
  int64_t taken_ = 0;
  bool dense_transposed_ = false;
};

}  // namespace tare::darknet
