#include "import/inputs.h"

#include <algorithm>
#include <cctype>

#include "import/views.h"
#include "io/tensors/tensor_file.h"
#include "tare/tensorrt_marks.h"

namespace tare::lower {
namespace {

using Axis = DeclaredInput::Axis;

// Some exporters give every dynamic axis the same placeholder.
bool is_named(const Axis& axis) {
  const std::string& name = axis.name;
  return axis.extent < 0 && !name.empty() && name != "?" && name != "-1" && name != "None";
}

bool is_batch(const Axis& axis, size_t position) {
  std::string name = axis.name;
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const auto says = [&](std::string_view word) { return name.find(word) != std::string::npos; };
  return says("batch") || (position == 0 && !says("seq") && !says("len"));
}

std::string declared_text(const DeclaredInput& input) {
  if (!input.shape) return "of any shape";
  std::string all;
  for (const Axis& axis : *input.shape) {
    all += all.empty() ? "[" : ", ";
    all += axis.extent >= 0 ? std::to_string(axis.extent) : is_named(axis) ? axis.name : "?";
  }
  return all.empty() ? "[]" : all + "]";
}

// The options that name inputs, with the empty name resolved.
template <class T>
std::map<std::string, T> by_input(const std::map<std::string, T>& given, std::string_view flag,
                                  const std::vector<DeclaredInput>& inputs) {
  std::map<std::string, T> resolved;
  for (const auto& [name, value] : given) {
    std::string names;
    bool found = name.empty() && inputs.size() == 1;
    for (const DeclaredInput& input : inputs) {
      found = found || input.name == name;
      names += fmt::format("{}'{}'", names.empty() ? "" : ", ", input.name);
    }
    if (!found) {
      fail("{} names {}, but the model's inputs are {}", flag,
           name.empty() ? "no input" : "'" + name + "'", names.empty() ? "none" : names);
    }
    resolved[name.empty() ? inputs[0].name : name] = value;
  }
  return resolved;
}

class Shaper {
 public:
  explicit Shaper(Composer& composer) : composer_(composer) {}

  Shape given(const DeclaredInput& input, const ShapeRange& range) {
    const std::vector<Axis> axes = input.shape.value_or(std::vector<Axis>(range.min.size()));
    bool suits = axes.size() == range.min.size();
    for (size_t i = 0; suits && i < axes.size(); ++i) {
      suits =
          axes[i].extent < 0 || (range.min[i] == axes[i].extent && range.max[i] == range.min[i]);
    }
    if (!suits) {
      fail(
          "the model declares it {}, which does not allow {}{}; export the model with that axis "
          "dynamic, or with that shape",
          declared_text(input), text(range.min),
          range.min == range.max ? "" : " to " + text(range.max));
    }
    Shape shape;
    for (int i = 0; i < std::ssize(axes); ++i) shape.push_back(extent(input, axes[i], range, i));
    return shape;
  }

  // An input with no --shape takes what others of the same names were given, and a batch of 1.
  Shape implied(const DeclaredInput& input) {
    Shape shape;
    std::string example;
    bool complete = input.shape.has_value();
    bool guessed = false;
    for (const Axis& axis : input.shape.value_or(std::vector<Axis>{})) {
      const bool shared = is_named(axis) && named_.contains(axis.name);
      const bool open = axis.extent < 0 && !shared;
      const bool batch = open && is_batch(axis, shape.size());
      shape.push_back(shared ? named_[axis.name] : Dim(batch ? 1 : axis.extent));
      example += example.empty() ? "" : "x";
      example += open && !batch ? "N" : std::to_string(shape.back().at_max());
      guessed = guessed || batch;
      complete = complete && (batch || !open);
    }
    if (!complete) {
      fail("it is {}; add --shape {}={}, with a number or a range such as 32..512 for each N",
           declared_text(input), input.name, input.shape ? example : "NxN");
    }
    if (guessed) {
      composer_.warn(fmt::format(
          "input '{}' is {}, and its batch is taken as 1; for others, change --shape {}={}",
          input.name, declared_text(input), input.name, example));
    }
    return shape;
  }

 private:
  Dim extent(const DeclaredInput& input, const Axis& axis, const ShapeRange& range, int i) {
    if (!is_named(axis)) return composer_.extent(range, i, fmt::format("{}[{}]", input.name, i));
    const auto known = named_.find(axis.name);
    if (known == named_.end()) return named_[axis.name] = composer_.extent(range, i, axis.name);
    if (known->second.lowest() == range.min[i] && known->second.highest() == range.max[i]) {
      return known->second;
    }
    return composer_.extent(range, i, fmt::format("{}[{}]", input.name, i));
  }

  Composer& composer_;
  std::map<std::string, Dim> named_;
};

Expr shape_tensor(Composer& composer, const DeclaredInput& input, const ShapeRange& range) {
  const int count = static_cast<int>(range.min.size());
  const size_t rank = input.shape ? input.shape->size() : 1;
  const int64_t declared = rank == 0 ? 1 : input.shape ? input.shape->front().extent : -1;
  if (is_float(input.type) || rank > 1 || (declared >= 0 && declared != count)) {
    fail("it is {} {}, so it cannot be a shape tensor of {} values", name_of(input.type),
         declared_text(input), count);
  }
  Shape values;
  for (int i = 0; i < count; ++i)
    values.push_back(composer.extent(range, i, fmt::format("{}[{}]", input.name, i)));
  Shape empty = values;
  empty.emplace_back(0);
  composer.input(input.name + std::string(rank == 0 ? kValueMark : kValuesMark), input.type, empty);
  const Expr list = cast(composer.integers(values), input.type);
  return rank == 0 ? reshape(list, Shape()) : list;
}

}  // namespace

Exprs add_inputs(Composer& composer, const std::vector<DeclaredInput>& inputs,
                 const ImportOptions& options) {
  composer.bounds = options.bounds;
  const auto constants = by_input(options.constants, "--constant", inputs);
  std::map<std::string, ShapeRange> ranges;
  std::map<std::string, ShapeRange> value_ranges;
  for (const auto& [name, range] : options.shapes) {
    const std::string tensor(shape_tensor_behind(name));
    (tensor.empty() ? ranges[name] : value_ranges[tensor]) = range;
  }
  ranges = by_input(ranges, "--shape", inputs);
  value_ranges = by_input(value_ranges, "--shape", inputs);
  for (const DeclaredInput& input : inputs) {
    const bool is_settled = ranges.contains(input.name) || constants.contains(input.name) ||
                            value_ranges.contains(input.name);
    if (!options.choose_shape || !input.shape || is_settled) continue;
    Dims declared;
    for (const Axis& axis : *input.shape) declared.push_back(std::max<int64_t>(axis.extent, -1));
    if (const auto range = options.choose_shape(input.name, declared)) ranges[input.name] = *range;
  }
  const auto each = [&](const std::function<void(size_t, const std::string&)>& body) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      at_place(fmt::format("input '{}'", inputs[i].name), [&] { body(i, inputs[i].name); });
    }
  };

  Shaper shaper(composer);
  Exprs values(inputs.size());
  std::vector<std::optional<Shape>> shapes(inputs.size());
  each([&](size_t i, const std::string& name) {
    if (constants.contains(name)) {
      const Array array = read_array(constants.at(name)).converted(inputs[i].type);
      shaper.given(inputs[i], checked({array.dims()}));
      values[i] = composer.constant(Constant::of(array), name);
    } else if (ranges.contains(name)) {
      shapes[i] = shaper.given(inputs[i], checked(ranges.at(name)));
    }
  });
  each([&](size_t i, const std::string& name) {
    if (value_ranges.contains(name))
      values[i] = shape_tensor(composer, inputs[i], checked(value_ranges.at(name)));
    if (values[i]) return;
    values[i] =
        composer.input(name, inputs[i].type, shapes[i] ? *shapes[i] : shaper.implied(inputs[i]));
  });
  return values;
}

}  // namespace tare::lower
