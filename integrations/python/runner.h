// A context that runs on Python's arrays, wherever they lie.
#pragma once

#include <nanobind/ndarray.h>

#include <optional>
#include <vector>

#include "tare/engine.h"

namespace tare::python {

namespace nb = nanobind;

// A run is set_input() for each input, output_shapes(), and then run(). The caller keeps other
// threads away from the first of these until after the last.
class Runner {
 public:
  // `counted_axes` has, for each output, the first axis whose extent depends on the data, or -1.
  Runner(Engine engine, int gpu, std::vector<int> counted_axes);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  // False if the value is not a dense, aligned array of the input's type, and has to be made one.
  bool set_input(size_t index, nb::handle value);
  // Of the arrays that run() needs.
  std::vector<Dims> output_shapes();
  // With a stream it returns once the run is queued, and all the arrays must be on the GPU.
  void run(const nb::list& outputs, std::optional<uintptr_t> stream);
  // An output's extents as the latest run, which must have ended, found them.
  Dims found_shape(size_t index);
  void reset();

 private:
  using Array = nb::ndarray<nb::ro>;

  void attach(const Array& array, const Port& port);

  Engine engine_;
  int gpu_;
  std::vector<int> counted_axes_;
  Context context_;
  std::vector<Array> inputs_;  // kept alive until they have been read
};

}  // namespace tare::python
