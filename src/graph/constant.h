// Constants are recipes, read a window at a time, so that a model's weights are never all in
// memory: a range of a file, an array, or a layer applied to other constants.
#pragma once

#include <memory>
#include <vector>

#include "base/file.h"
#include "base/formula.h"
#include "graph/op.h"

namespace tare {

class Constant;
using ConstantPtr = std::shared_ptr<const Constant>;

// How a folded constant is computed: a Node's fields, over constants.
struct Derivation {
  OpPtr op;
  std::vector<ConstantPtr> inputs = {};
  Formula epilogue = {};
  std::vector<ConstantPtr> operands = {};
  int output = 0;
};

class Constant {
 public:
  // A derived constant of at most this many elements is computed at once, and held.
  static constexpr int64_t kSmall = 4096;
  // So is one whose recipe has more steps than this, counting shared ones each time...
  static constexpr int kMaxSteps = 32;
  // ...unless it is larger than this, which is refused.
  static constexpr int64_t kMaxHeldBytes = int64_t{1} << 30;

  static ConstantPtr of(Array array);
  // Little-endian and row-major, at any alignment.
  static ConstantPtr in_file(std::shared_ptr<const File> file, int64_t offset, DataType type,
                             Dims dims);
  static ConstantPtr derived(Derivation how, DataType type, Dims dims);

  Constant(DataType type, Dims dims) : type_(type), dims_(std::move(dims)) {}
  virtual ~Constant() = default;

  DataType type() const { return type_; }
  const Dims& dims() const { return dims_; }

  // Holds little more than the window in memory, wherever the operators' tiling rules allow.
  virtual Array read(const Box& window) const = 0;
  Array read() const { return read(whole(to_shape(dims_))); }
  // Positions [begin, end) of one axis, and all of the others.
  Array read(int axis, int64_t begin, int64_t end) const;

  virtual const Derivation* derivation() const { return nullptr; }
  virtual int steps() const { return 0; }

 private:
  DataType type_;
  Dims dims_;
};

}  // namespace tare
