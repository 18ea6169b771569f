// A layer in ONNX's terms, and the table that lowers each type of layer into the graph.
// ONNX files, Darknet files and the C++ API all come this way.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "import/sizes.h"
#include "import/views.h"

namespace tare::lower {

// The newest version of ONNX's operator set whose changes the table follows.
constexpr int kNewestOpset = 27;
// The version in which layers that do not come from an ONNX file are written.
constexpr int kOwnOpset = 23;

// A single value is a list of one.
struct Attribute {
  Dims integers = {};
  std::vector<float> reals = {};
  std::vector<std::string> texts = {};
  Expr tensor = {};

  static Attribute of(const AttributeValue& value);
};

struct Layer {
  Composer& composer;
  std::string type;
  int opset = kOwnOpset;
  Exprs inputs = {};
  std::map<std::string, Attribute, std::less<>> attributes = {};
  std::vector<bool> wanted = {true};  // for each output that it names

  const Expr& operator[](int input) const;  // fails if it is left out
  Expr optional(int input) const;
  bool wants(int output) const { return output < std::ssize(wanted) && wanted[output]; }

  // Without a fallback an attribute is required.
  bool has(std::string_view name) const { return attributes.contains(name); }
  const Attribute& attribute(std::string_view name) const;
  int64_t integer(std::string_view name) const;
  int64_t integer(std::string_view name, int64_t fallback) const;
  int64_t positive(std::string_view name, int64_t fallback = 0) const;
  bool flag(std::string_view name, bool fallback = false) const;
  float real(std::string_view name, float fallback) const;
  std::string text(std::string_view name, std::string_view fallback = {}) const;
  Dims integers(std::string_view name, Dims fallback = {}) const;
  // The place of a text attribute's value among `choices`. The first is the default.
  int choice(std::string_view name, std::initializer_list<std::string_view> choices) const;

  // A list that older opsets give as an attribute, and newer ones as an input. The first is of
  // sizes, which the data may decide.
  std::optional<Shape> list(std::string_view name, int input) const;
  std::optional<Dims> fixed_list(std::string_view name, int input) const;
};

struct Outputs : Exprs {
  Outputs(const Expr& only) : Exprs{only} {}
  Outputs(Exprs all) : Exprs(std::move(all)) {}
  Outputs(std::initializer_list<Expr> all) : Exprs(all) {}
};

constexpr int kAnyCount = 1 << 20;

struct Operator {
  std::string_view type;
  int inputs;                   // at most
  std::string_view attributes;  // separated by spaces; any other is refused
  Outputs (*lower)(const Layer&);
  std::string_view note = {};  // for the manual: what is required of it, or left out
};

struct Family {
  std::string_view title;
  std::vector<Operator> operators;
};

const std::vector<Family>& families();
const Operator* find_operator(std::string_view type);

// Adds the layer to its composer's graph. Outputs that are not wanted may be empty.
Exprs lower_layer(const Layer& layer);
// The first output of another type of layer, with those of this one's attributes that it takes.
Expr lower_as(const std::string& type, const Layer& layer, const Exprs& inputs);
// A layer in kOwnOpset: its first `count` outputs, or only the first.
Exprs call_all(const std::string& type, int count, const Exprs& inputs,
               const Attributes& attributes);
Expr call(const std::string& type, const Exprs& inputs, const Attributes& attributes = {});

}  // namespace tare::lower
