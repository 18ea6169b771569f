// cost_terms TUNING_CACHE: for each timed convolution or product whose family has a fitted cost
// model, prints a line of JSON with the model's terms beside the measured time.
#include <charconv>

#include "base/failure.h"
#include "base/json.h"
#include "base/units.h"
#include "builder/targets.h"
#include "cuda/ops/families.h"
#include "graph/ops/conv.h"
#include "graph/ops/matmul.h"

namespace tare::cuda {
namespace {

std::vector<std::string_view> split(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (size_t at = 0; (at = text.find(separator)) != std::string_view::npos;) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + separator.size());
  }
  parts.push_back(text);
  return parts;
}

Dims numbers(std::string_view text, std::string_view separator) {
  Dims all;
  for (const std::string_view part : split(text, separator)) {
    if (std::from_chars(part.data(), part.data() + part.size(), all.emplace_back()).ec !=
        std::errc()) {
      fail("only fixed shapes are fitted");
    }
  }
  return all;
}

struct Unread final : Constant {
  using Constant::Constant;
  Array read(const Box& /*window*/) const override { fail("estimates do not read weights"); }
};

// "float16 1x64x56x56 strides 0,1,3584,64 aligned 16", or "float16 64x64x3x3 constant".
Strided read_tensor(std::string_view text) {
  const std::vector<std::string_view> words = split(text, " ");
  const Dims dims = numbers(words.at(1), "x");
  Strided tensor = {{parse_data_type(words[0]), to_shape(dims)}};
  if (words.at(2) == "constant") {
    tensor.strides = dense_strides(tensor.shape);
    tensor.alignment = 16;
    tensor.constant = std::make_shared<Unread>(tensor.type, dims);
  } else {
    tensor.strides = to_shape(numbers(words.at(3), ","));
    tensor.alignment = static_cast<int>(numbers(words.at(5), ",")[0]);
  }
  return tensor;
}

OpPtr read_op(std::string_view text) {
  if (text.starts_with("MatMul(")) return make_op<ops::MatMul>({});
  if (!text.starts_with("Conv(")) fail("only convolutions and products are fitted");
  const Dims n = numbers(text.substr(5), ",");
  ops::ConvAttributes conv = {.groups = n.at(0), .transposed = n.at(1) != 0};
  for (size_t i = 2; i + 4 < n.size(); i += 5) {
    conv.axes.push_back({n[i], n[i + 1], n[i + 2], n[i + 3], n[i + 4]});
  }
  return make_op<ops::Conv>(conv);
}

// The reverse of describe(), but for the epilogue, of which only the kinds of function matter.
Problem read_problem(std::string_view text) {
  const std::vector<std::string_view> sides = split(text, " -> ");
  const std::vector<std::string_view> read = split(sides.at(0), "; ");
  Problem problem = {.op = read_op(read[0])};
  for (size_t i = 1; i < read.size(); ++i) {
    (i <= 2 ? problem.inputs : problem.operands).push_back(read_tensor(read[i]));
  }
  problem.outputs = {read_tensor(sides.at(1))};
  const DataType a = text.ends_with(" in tf32") ? DataType::kTf32 : problem.inputs.at(0).type;
  problem.arithmetic = Arithmetic::of(a);
  if (!is_float(a)) problem.arithmetic.b = problem.inputs.at(1).type;
  for (int i = 0; i < kFnCount; ++i) {
    const auto fn = static_cast<Fn>(i);
    if (sides[1].find(fmt::format("{}(", name_of(fn))) != std::string_view::npos) {
      problem.epilogue.terms.push_back({.fn = fn});
    }
  }
  return problem;
}

void print_terms(const std::string& description, const Json& times, const Target& target) {
  const Result<Problem> problem = guarded([&] { return read_problem(description); });
  if (!problem) return;
  for (const Offer& offer : all_offers(*problem, target)) {
    const std::optional<double> microseconds = times[offer.tactic.name]["us"].number();
    if (!microseconds || offer.cost.terms.empty()) continue;
    Json::Object terms;
    for (const Cost::Term& term : offer.cost.terms) {
      terms.emplace_back(term.name, Json::Object{{"lane", static_cast<int>(term.lane)},
                                                 {"rate", term.nanoseconds},
                                                 {"count", term.count}});
    }
    const Json line = Json::Object{{"problem", description},
                                   {"tactic", offer.tactic.name},
                                   {"us", *microseconds},
                                   {"norm", Cost::kNorm},
                                   {"terms", terms}};
    fmt::print("{}\n", line.dump(-1));
  }
}

}  // namespace
}  // namespace tare::cuda

int main(int count, char** arguments) {
  const tare::Status status = tare::guarded([&] {
    if (count != 2) tare::fail("usage: cost_terms TUNING_CACHE");
    const tare::Target target = tare::find_target("h100", 0);
    const tare::Json cache = tare::Json::parse(tare::read_file(arguments[1], tare::kGiB));
    for (const auto& [description, times] : cache["problems"].members()) {
      tare::cuda::print_terms(description, times, target);
    }
  });
  if (!status) fmt::print(stderr, "{}\n", status.error().message);
  return status ? 0 : 1;
}
