// An operator: its shape rule, its reference and its tiling rule, free of any device.
//
// Operators speak of logical axes in ONNX's order (batch, channel, space). How a tensor lies in
// memory is only a matter of strides, which the planner chooses.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/dim.h"
#include "graph/array.h"

namespace tare {

struct TensorType {
  DataType type = DataType::kFloat32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
};

struct Range {
  Dim begin;
  Dim end;

  Dim size() const { return end - begin; }
  friend bool operator==(const Range&, const Range&) = default;
};

// A window of a tensor: a range on every axis.
using Box = std::vector<Range>;
Box whole(const Shape& shape);
Shape shape_of(const Box& box);

// Where a shape rule says that two extents must agree.
class Requirements {
 public:
  // Fails if they differ at the top of the range. If they merely might differ below it, that is
  // left to be checked at run time, as is any extent that the data decides. `what` completes "...
  // must be equal".
  void equal(const Dim& a, const Dim& b, std::string_view what);
  std::vector<Requirement> pending;
};

class Op;
using OpPtr = std::shared_ptr<const Op>;

// How to compute one window of an output: `op`, on these windows of the inputs.
struct Tile {
  OpPtr op;
  std::vector<Box> inputs;
};

// Strides and an offset, in elements, that lay a tensor over memory.
struct Layout {
  Shape strides;
  Dim offset = 0;
};

// Immutable. Operators are plain structs of attributes under ops/, a file each.
class Op : public std::enable_shared_from_this<Op> {
 public:
  virtual ~Op() = default;

  virtual std::string_view name() const = 0;

  // Every attribute, as numbers. Operators of one name and signature are the same, and only one
  // whose signature is constant can be folded.
  virtual Shape signature() const = 0;

  // Checks inputs and attributes, and gives the results' types before any epilogue.
  virtual std::vector<TensorType> infer(std::span<const TensorType> inputs,
                                        Requirements& require) const = 0;

  // The plain answer that every tactic is tested against. Arrays are of wide() types, and the
  // outputs are allocated and zeroed.
  virtual void reference(std::span<const Array> inputs, std::span<const Array> outputs,
                         SymbolValues symbols) const = 0;

  // How to compute only `window` of `output`, or nothing if the window cuts an axis that must stay
  // whole. Padding applies at true edges only. Operators with several outputs do not tile.
  virtual std::optional<Tile> tile(std::span<const Shape> /*inputs*/, const Shape& /*output*/,
                                   const Box& /*window*/) const {
    return std::nullopt;
  }

  // A Measure, a Loop or a Branch. It is never folded, fused or tiled, and no node moves across it:
  // later extents may use the symbol that it sets.
  virtual bool is_control() const { return false; }

  // A view moves no data: its output is its only input, seen through other strides.
  virtual bool is_view() const { return false; }
  // Those strides; nothing where the input must first be copied into row-major order.
  virtual std::optional<Layout> view(const Shape& /*input*/, const Layout& /*layout*/) const {
    return std::nullopt;
  }

  // Arithmetic operations at the usual shapes; a multiply-add counts as two.
  virtual double flops(std::span<const Shape> /*inputs*/, const Shape& output) const {
    return static_cast<double>(element_count(output).at_usual());
  }

  template <class T>
  const T* as() const {
    return dynamic_cast<const T*>(this);
  }
};

// Its name in lower case, which its general operation on the CPU and its general kernel go by.
std::string general_name(const Op& op);

// Makes an operator of a struct of attributes, so that they can be set by name:
//   make_op<ops::Softmax>({.axis = 1})
template <class T>
OpPtr make_op(typename T::Attributes attributes) {
  auto op = std::make_shared<T>();
  static_cast<typename T::Attributes&>(*op) = std::move(attributes);
  return op;
}

template <class A>
struct OpWith : Op, A {
  using Attributes = A;
  const A& attributes() const { return *this; }
};

}  // namespace tare

// The members that every operator defines, and those that some add.
#define TARE_OP(Name)                                                                             \
  std::string_view name() const override { return #Name; }                                        \
  Shape signature() const override;                                                               \
  std::vector<TensorType> infer(std::span<const TensorType> inputs, Requirements& require)        \
      const override;                                                                             \
  void reference(std::span<const Array> inputs, std::span<const Array> outputs,                   \
                 SymbolValues symbols) const override;                                            \
  std::optional<Tile> tile(std::span<const Shape> inputs, const Shape& output, const Box& window) \
      const override
#define TARE_OP_FLOPS \
  double flops(std::span<const Shape> inputs, const Shape& output) const override
#define TARE_OP_VIEW                             \
  bool is_view() const override { return true; } \
  std::optional<Layout> view(const Shape& input, const Layout& layout) const override
