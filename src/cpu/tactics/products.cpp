#include "cpu/tactics/products.h"

#include <cmath>

#include "base/failure.h"
#include "cpu/runtime/layout.h"
#include "cpu/tactics/packing.h"
#include "graph/ops/attention.h"
#include "graph/ops/block_matmul.h"
#include "graph/ops/matmul.h"

namespace tare::cpu {

double product_cycles(const ProductShape& shape) {
  constexpr double kPerTerm = 1.06;  // of one row of one panel
  constexpr double kPerChunk = 9;    // to start and end its sums
  const double panels = std::ceil(shape.columns / 8) / 2;
  if (shape.of_bytes) {  // between a CPU with a dot product and one without
    const double blocks = std::ceil(shape.columns / kBlockColumns);
    const double copying =
        (shape.gathers ? 0.05 * shape.rows * blocks : 0) + (shape.expands ? 2 * shape.columns : 0);
    return shape.copies *
           (std::max(shape.rows, 2.0) * panels * (0.35 * shape.depth + 3) + copying * shape.depth);
  }
  const double chunks = std::ceil(shape.depth / kBlockDepth);
  // Fewer than four rows take as long as four.
  double cycles =
      std::max(shape.rows, 4.0) * panels * (shape.depth * kPerTerm + chunks * kPerChunk);
  if (shape.gathers) cycles += shape.rows * shape.depth * std::ceil(shape.columns / kBlockColumns);
  if (shape.expands) cycles += 3 * panels * shape.depth * std::ceil(shape.rows / kBlockRows);
  return cycles * shape.copies;
}

double weight_bytes(const Problem& problem) {
  const Strided& weights = problem.inputs[1];
  return weights.constant ? usual_count(weights) * static_cast<double>(size_of(weights.type)) : 0;
}

bool can_pack(const Strided& weights) {
  return weights.constant && (is_float(weights.type) || weights.type == DataType::kInt8);
}

CpuCall::Attribute weight_type_attribute(DataType type) {
  return enum_attribute("weight_type", type);
}

Attributes window_attributes(const std::vector<ops::Sliding>& axes) {
  Attributes attributes = {{"size"}, {"stride"}, {"dilation"}, {"pad"}};
  for (const ops::Sliding& axis : axes) {
    attributes[0].integers.emplace_back(axis.size);
    attributes[1].integers.emplace_back(axis.stride);
    attributes[2].integers.emplace_back(axis.dilation);
    attributes[3].integers.push_back(axis.pad_begin);
  }
  return attributes;
}

void add_matmul_tactics(const Cpu& cpu, const Problem& problem, Tactics& tactics) {
  if (problem.op->as<ops::MatMul>() == nullptr) return;
  const Strided& a = problem.inputs[0];
  const Strided& b = problem.inputs[1];
  const int last = a.rank() - 1;
  const bool is_shared = element_count(Shape(b.shape.begin(), b.shape.end() - 2)) == 1;
  const bool packs = is_shared && can_pack(b);
  const bool of_bytes = is_byte(a.type);

  ProductShape shape{.columns = usual(b.shape[last]),
                     .depth = usual(a.shape[last]),
                     .gathers = !of_bytes && !is_dense_along(a, last),
                     .expands = !packs || (!of_bytes && b.type != DataType::kFloat32),
                     .of_bytes = of_bytes};
  const double all_rows = usual_count(problem.outputs[0]) / std::max(shape.columns, 1.0);
  shape.rows = is_shared ? all_rows : usual(a.shape[last - 1]);
  shape.copies = all_rows / std::max(shape.rows, 1.0);
  const double cycles = product_cycles(shape) + epilogue_cycles(problem, last);

  Tactic tactic =
      packs ? make_tactic("simd.matmul/packed", "matmul.k16", problem,
                          [type = b.type] { return Attributes{weight_type_attribute(type)}; })
            : make_tactic("simd.matmul/strided", "matmul", problem, [] { return Attributes(); });
  if (of_bytes) {
    tactic = make_tactic("simd.matmul/bytes", "matmul.bytes", problem, [packs] {
      return Attributes{{"packed", {packs}}};
    });
  }
  if (packs)
    tactic.weights = {pack_matrix(b.constant, of_bytes ? Packing::kQuads : Packing::kPanels)};
  tactic.seconds = cpu.seconds({.cycles = cycles,
                                .weight_bytes = weight_bytes(problem),
                                .moved_bytes = moved_bytes(problem)});
  tactic.scratch_bytes =
      cpu.scratch_bytes(of_bytes ? kByteScratch : product_scratch(shape.gathers), cycles);
  tactics.push_back(std::move(tactic));
}

void add_block_tactics(const Cpu& cpu, const Problem& problem, Tactics& tactics) {
  const auto* op = problem.op->as<ops::BlockMatMul>();
  if (op == nullptr) return;
  const Strided& a = problem.inputs[0];
  const int64_t depth = a.shape[1].at_max();
  const ProductShape shape{usual(a.shape[0]),     usual(problem.outputs[0].shape[1]),
                           usual(a.shape[1]),     1,
                           !is_dense_along(a, 1), true};
  const double cycles =
      epilogue_cycles(problem, 1) +
      (shape.rows > kFewRows ? product_cycles(shape)
                             : (shape.rows + 1.5) * shape.columns * shape.depth / kPanel);

  CpuCall::Attribute types{"weight_type"};
  std::vector<PackedWeight> weights;
  double bytes = 0;
  for (int view = 1; view < std::ssize(problem.inputs); ++view) {
    const ConstantPtr& part = problem.inputs[view].constant;
    ensure(part != nullptr, "blocks of weights are constants");
    types.integers.emplace_back(static_cast<int64_t>(part->type()));
    weights.push_back(view == 1 ? pack_blocks(part) : pack_matrix(part));
    weights.back().view = view;
    bytes += static_cast<double>(weights.back().bytes);
  }
  Tactic tactic =
      make_tactic("simd.matmul/blocks", "blocks.b16", problem, [types, block = op->block] {
        return Attributes{types, {"block", {block}}};
      });
  tactic.weights = std::move(weights);
  tactic.seconds =
      cpu.seconds({.cycles = cycles, .weight_bytes = bytes, .moved_bytes = moved_bytes(problem)});
  tactic.scratch_bytes =
      std::max(cpu.scratch_bytes(product_scratch(shape.gathers), cycles),
               cpu.scratch_bytes(few_rows_scratch(ceil_div(depth, op->block)), cycles) +
                   4 * few_rows_shared(depth));
  tactics.push_back(std::move(tactic));
}

void add_attention_tactics(const Cpu& cpu, const Problem& problem, Tactics& tactics) {
  const auto* op = problem.op->as<ops::Attention>();
  if (op == nullptr) return;
  const Shape& q = problem.inputs[0].shape;
  const Shape& v = problem.inputs[2].shape;
  const double heads = usual(q[0]) * usual(q[1]);
  const double queries = usual(q[2]);
  const double keys = usual(v[2]);
  const double cycles = product_cycles({queries, keys, usual(q[3]), heads, false, true}) +
                        product_cycles({queries, usual(v[3]), keys, heads, false, true}) +
                        heads * queries * (2.5 * keys + 100) + epilogue_cycles(problem, 3);

  Tactic tactic = make_tactic("simd.attention", "attention", problem, [scale = op->scale] {
    return Attributes{{.name = "scale", .reals = {scale}}};
  });
  tactic.seconds = cpu.seconds({.cycles = cycles, .moved_bytes = moved_bytes(problem)});
  tactic.scratch_bytes = cpu.scratch_bytes(attention_scratch(v[2].at_max()), cycles);
  tactics.push_back(std::move(tactic));
}

}  // namespace tare::cpu
