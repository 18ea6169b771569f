#include "cuda/compile/kernel_source.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/failure.h"
#include "cuda/compile/kernel_files.h"

namespace tare::cuda {
namespace {

using Kind = CudaCall::Field::Kind;

// Kernels round extents up to their tiles, which must still fit.
constexpr int64_t kLargestInt = INT32_MAX - (1 << 20);

bool fits_int(const Dim& dim) {
  return dim.highest() <= kLargestInt && dim.lowest() >= -kLargestInt;
}

bool fits_int(const Strided& tensor) {
  int64_t reach = 0;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (!fits_int(tensor.shape[axis])) {
      fail(ErrorCode::kUnsupported, "an axis of {} elements is too long for the GPU's kernels",
           tensor.shape[axis].highest());
    }
    reach += tensor.shape[axis].at_max() * std::abs(tensor.strides[axis].at_max());
  }
  return reach <= kLargestInt && element_count(tensor.shape).at_max() <= kLargestInt;
}

// A file with its `#include "name"` lines replaced, each file once, and without whole-line
// comments, so that rewording one keeps caches valid.
void expand(std::string_view name, std::vector<std::string>& seen, std::string& to) {
  constexpr std::string_view kInclude = "#include \"";
  if (std::find(seen.begin(), seen.end(), name) != seen.end()) return;
  seen.emplace_back(name);
  std::string_view rest = kernel_file(name);
  ensure(!rest.empty(), fmt::format("the kernel file {} exists", name));
  while (!rest.empty()) {
    const std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
    rest.remove_prefix(line.size());
    const std::string_view code = line.substr(std::min(line.find_first_not_of(" \n"), line.size()));
    if (code.starts_with(kInclude)) {
      const std::string_view quoted = code.substr(kInclude.size());
      expand(quoted.substr(0, quoted.find('"')), seen, to);
    } else if (!code.empty() && !code.starts_with("//")) {
      to += line;
    }
  }
}

std::string literal(float value) {
  if (std::isfinite(value)) return fmt::format("{:.8e}F", value);
  return fmt::format("__int_as_float({:#x})", std::bit_cast<uint32_t>(value));
}

std::string literal(int64_t value) {
  if (value == INT64_MIN) return "(-9223372036854775807LL - 1)";
  return fmt::format("{}{}", value, std::abs(value) > INT32_MAX ? "LL" : "");
}

bool has_float64(const Problem& problem) {
  const auto is_double = [](const auto& typed) { return typed.type == DataType::kFloat64; };
  const std::vector<Term>& terms = problem.epilogue.terms;
  return std::any_of(terms.begin(), terms.end(), is_double) || is_double(problem.outputs[0]) ||
         std::any_of(problem.inputs.begin(), problem.inputs.end(), is_double);
}

// "i == 0 ? a : i == 1 ? b : c"
std::string choice(const std::vector<std::string>& values) {
  std::string text;
  for (size_t i = 0; i + 1 < values.size(); ++i)
    text += fmt::format("i == {} ? {} : ", i, values[i]);
  return text + (values.empty() ? "1" : values.back());
}

// Whether the result is rounded so far that the hardware's approximate functions suffice. A
// quotient that is quantised may be an exact half, and must round as one.
bool is_rough(const Problem& problem) {
  const DataType type = problem.outputs[0].type;
  if (is_float(type)) return size_of(type) <= 2;
  const std::vector<Term>& terms = problem.epilogue.terms;
  return size_of(problem.arithmetic.a) <= 2 && !terms.empty() && terms.back().fn == Fn::kQuantise &&
         std::none_of(terms.begin(), terms.end(),
                      [](const Term& term) { return term.fn == Fn::kDiv; });
}

}  // namespace

std::string_view cuda_type(DataType type) {
  constexpr std::array<std::string_view, kTypeCount> kNames = {
      "float", "f16", "i64", "int",   "i8",     "u8",  "b8",  "bf16", "short",
      "f8",    "i8",  "u8",  "float", "double", "u16", "u32", "i64"};
  return kNames.at(static_cast<size_t>(type));
}

bool ends_quantised(const Formula& formula, DataType type) {
  return (type == DataType::kInt8 || type == DataType::kUint8) && !formula.empty() &&
         formula.terms.back().fn == Fn::kQuantise && formula.terms.back().type == type &&
         formula.terms[formula.terms.back().a].type != DataType::kFloat64;
}

int run_length(const Strided& tensor, int axis) {
  if (tensor.strides[axis] == 0 || tensor.shape[axis] == 1) return 0;
  if (tensor.strides[axis] != 1) return 1;
  int64_t run = std::max<int64_t>(1, std::min(tensor.alignment, 16) / size_of(tensor.type));
  for (int other = 0; other < tensor.rank(); ++other) {
    if (other != axis && tensor.shape[other] != 1) {
      run = std::gcd(run, tensor.strides[other].divisor());
    }
  }
  return static_cast<int>(run);
}

KernelSource::KernelSource(std::string_view file, const Problem& problem)
    : file_(file), problem_(problem) {}

void KernelSource::constant(std::string_view name, int64_t value) {
  declare(fmt::format("constexpr auto {} = {};", name, literal(value)));
}

void KernelSource::constants(std::string_view name, std::span<const int64_t> values) {
  std::vector<std::string> texts;
  for (const int64_t one : values) texts.push_back(literal(one));
  declare(fmt::format("CONSTANT auto {}(int i) {{ return {}; }}", name, choice(texts)));
}

void KernelSource::flag(std::string_view name, bool value) {
  declare(fmt::format("constexpr bool {} = {};", name, value));
}

void KernelSource::real(std::string_view name, float value) {
  declare(fmt::format("#define {} ({})", name, literal(value)));
}

void KernelSource::declare(std::string_view code) { (declarations_ += code) += '\n'; }

void KernelSource::add_field(std::string_view declaration, CudaCall::Field field, int bytes) {
  field.offset = static_cast<int>(round_up(call_.struct_bytes, std::min(bytes, 64)));
  call_.struct_bytes = field.offset + bytes;
  call_.fields.push_back(std::move(field));
  members_ += declaration;
}

std::string KernelSource::value(const Dim& dim) {
  if (dim.is_constant()) return literal(dim.constant());
  std::string name = fmt::format("field{}", call_.fields.size());
  const bool small = fits_int(dim);
  add_field(fmt::format("  {} {};\n", small ? "int" : "i64", name),
            {.kind = small ? Kind::kInt32 : Kind::kInt64, .value = dim}, small ? 4 : 8);
  return name;
}

std::string KernelSource::lookup(std::string_view type, std::string_view name,
                                 const Shape& values) {
  std::vector<std::string> texts;
  for (const Dim& one : values) texts.push_back(value(one));
  return fmt::format("  INLINE {} {}(int i) const {{ return {}; }}\n", type, name, choice(texts));
}

void KernelSource::dim(std::string_view name, const Dim& value) {
  const bool small = fits_int(value);
  const std::string_view type = small ? "int" : "i64";
  if (value.is_constant()) {
    members_ +=
        fmt::format("  static constexpr {} {} = {};\n", type, name, literal(value.constant()));
  } else {
    add_field(fmt::format("  {} {};\n", type, name),
              {.kind = small ? Kind::kInt32 : Kind::kInt64, .value = value}, small ? 4 : 8);
  }
}

void KernelSource::dims(std::string_view name, const Shape& values) {
  const bool small = std::all_of(values.begin(), values.end(), [](auto& d) { return fits_int(d); });
  const std::string function = lookup(small ? "int" : "i64", name, values);
  members_ += function;
}

void KernelSource::pointer(std::string_view name, int view, std::string_view element) {
  add_field(fmt::format("  {}* {};\n", element, name), {.kind = Kind::kPointer, .index = view}, 8);
}

size_t KernelSource::field(std::string_view name) {
  add_field(fmt::format("  int {};\n", name), {.kind = Kind::kInt32}, 4);
  return call_.fields.size() - 1;
}

void KernelSource::fault() { add_field("  int* fault;\n", {.kind = Kind::kFault}, 8); }

void KernelSource::checks_indices(bool checked) {
  if (checked) fault();
  declare(fmt::format(
      "#define FAILS_AT(p, index, size) {}",
      checked ? "(((index) < -(size) || (index) >= (size)) && (*(p).fault = 1))" : "false"));
}

void KernelSource::tensor(std::string_view name, int view) {
  tensor(name, view, problem_.view(view));
}

void KernelSource::tensor(std::string_view name, int view, const Strided& as) {
  members_ += fmt::format(
      "  struct Tensor_{} {{\n  using Element = {};\n  using Wide = {};\n"
      "  static constexpr int kRank = {};\n",
      name, cuda_type(as.type), cuda_type(wide(as.type)), as.rank());
  pointer("data", view, "Element");
  Shape strides = as.strides;
  std::vector<std::string> runs;
  for (int axis = 0; axis < as.rank(); ++axis) {
    if (as.shape[axis] == 1) strides[axis] = 0;
    runs.push_back(std::to_string(run_length(as, axis)));
  }
  const std::string sizes = lookup("int", "size", as.shape);
  const std::string steps = lookup("Index", "stride", strides);
  members_ += fmt::format("{}{}  static CONSTANT int run(int i) {{ return {}; }}\n  }} {};\n",
                          sizes, steps, choice(runs), name);
  call_.struct_bytes = static_cast<int>(round_up(call_.struct_bytes, 8));
}

void KernelSource::tensor_maps(std::string_view name, std::vector<TensorMapRecipe> recipes) {
  members_ += fmt::format("  TensorMap {}[{}];\n", name, recipes.size());
  for (TensorMapRecipe& recipe : recipes) {
    add_field("", {.kind = Kind::kTensorMap, .index = static_cast<int>(call_.maps.size())}, 128);
    call_.maps.push_back(std::move(recipe));
  }
}

void KernelSource::epilogue(const Formula& formula) {
  const Strided& output = problem_.outputs[0];
  tensor("y", problem_.output_view());
  std::string operands;
  std::string each;
  for (int i = 0; i < std::ssize(problem_.operands); ++i) {
    const std::string name = fmt::format("operand{}", i);
    tensor(name, problem_.operand_view(i));
    operands += fmt::format(" {} {};", cuda_type(wide(problem_.operands[i].type)), name);
    each += fmt::format(" F({})", name);
  }

  std::string body;
  for (int i = 0; i <= formula.last(); ++i) {
    const Term& term = formula.terms[i];
    std::string right;
    if (term.fn == Fn::kResult) {
      right = "result";
    } else if (term.fn == Fn::kOperand) {
      right = fmt::format("x.operand{}", term.index);
    } else if (term.fn == Fn::kConstant && term.type == DataType::kFloat64) {
      right = fmt::format("__longlong_as_double({})", literal(term.integer.constant()));
    } else if (term.fn == Fn::kConstant && is_float(term.type)) {
      right = literal(term.real);
    } else if (arity(term.fn) == 0) {
      right = (term.integer.is_constant() ? "" : "p.") + value(term.integer);
      if (term.fn == Fn::kIndex) right += fmt::format(" + i64{{at[{}]}}", term.index);
    } else if (term.fn == Fn::kQuantise) {
      const TypeTraits& traits = traits_of(term.type);
      right = fmt::format("fn_quantise<{}, {}>(t{})", traits.lowest, traits.highest, term.a);
    } else if (term.fn == Fn::kCast) {
      right = fmt::format("fn_cast<{}>(t{})", cuda_type(term.type), term.a);
      // A byte holds these, but they wrap at four bits.
      if (term.type == DataType::kUint4) right += " & 15";
      if (term.type == DataType::kInt4) right = fmt::format("(({} & 15) ^ 8) - 8", right);
    } else {
      right = fmt::format("fn_{}(t{}", name_of(term.fn), term.a);
      if (arity(term.fn) > 1) right += fmt::format(", t{}", term.b);
      if (arity(term.fn) > 2) right += fmt::format(", t{}", term.c);
      right += ")";
    }
    body += fmt::format("  const {} t{} = {};\n", cuda_type(wide(term.type)), i, right);
  }
  std::string final_type(
      cuda_type(wide(formula.empty() ? output.type : formula.terms.back().type)));
  std::string returned = formula.empty() ? "result" : fmt::format("t{}", formula.last());
  if (ends_quantised(formula, output.type)) {
    final_type = fmt::format("Quantised<{}>", output.type == DataType::kInt8);
    returned = fmt::format("{{t{}}}", formula.terms.back().a);
  }
  epilogue_ = fmt::format(
      "constexpr int kRank = {};\nusing Final = {};\nstruct Operands {{{} }};\n"
      "#define EACH_OPERAND(F){}\ntemplate <class Result>\n"
      "INLINE Final formula(const Params& p, const int* at, Result result, const Operands& x) {{\n"
      "{}  return {};\n}}\n",
      output.rank(), final_type, operands, each, body, returned);
}

Kernel KernelSource::finish(const Launch& launch) {
  bool small = true;
  for (int view = 0; view < problem_.scratch_view(); ++view) small &= fits_int(problem_.view(view));
  call_.struct_bytes = static_cast<int>(round_up(call_.struct_bytes, call_.maps.empty() ? 8 : 64));
  call_.grid = launch.grid;
  call_.threads = launch.threads;
  call_.shared_bytes = launch.shared_bytes;

  std::string source = fmt::format(
      "using Index = {0};\nusing Unsigned = unsigned {0};\nconstexpr bool kRough = {1};\n"
      "constexpr int kThreads = {2};\nconstexpr int kBlocksPerSm = {3};\n",
      small ? "int" : "long long", is_rough(problem_), launch.threads, launch.blocks_per_sm);
  std::vector<std::string> seen;
  expand("common.cuh", seen, source);
  expand("functions.cuh", seen, source);
  if (has_float64(problem_)) expand("float64.cuh", seen, source);
  source += fmt::format(
      "{}struct alignas({}) Params {{\n{}}};\nstatic_assert(sizeof(Params) == {}, \"\");\n{}",
      declarations_, call_.maps.empty() ? 8 : 64, members_, call_.struct_bytes, epilogue_);
  if (!epilogue_.empty()) expand("epilogue.cuh", seen, source);
  expand(file_, seen, source);
  return {std::move(source), call_};
}

}  // namespace tare::cuda
