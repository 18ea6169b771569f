// Matrix products.
#include <algorithm>
#include <cctype>

#include "import/operators/families.h"

namespace tare::lower {
namespace {

Outputs plain_matmul(const Layer& layer) { return matmul(layer[0], layer[1]); }

Expr scaled(const Expr& x, float factor) {
  return factor == 1 ? x : (is_float(x.type()) ? x : widened(x)) * factor;
}

Outputs gemm(const Layer& layer) {
  const auto matrix = [&](int input, std::string_view transposed) {
    // Converters from Caffe leave a feature map to be flattened here.
    const Expr x = merge_axes(layer[input], 1, layer[input].rank());
    return layer.flag(transposed) ? transpose_last(x) : x;
  };
  const Expr a = matrix(0, "transA");
  Expr y = scaled(matmul(a, matrix(1, "transB")), layer.real("alpha", 1));
  const float beta = layer.real("beta", 1);
  if (layer.optional(2) && beta != 0) y = y + scaled(layer[2], beta);
  return cast(y, a.type());
}

// A tensor with a letter for each axis. The axes of an ellipsis get digits, counted from its end.
struct Labelled {
  Expr value;
  std::string axes;

  bool has(char label) const { return axes.find(label) != std::string::npos; }
  int axis(char label) const { return static_cast<int>(axes.find(label)); }
};

std::string spelled(std::string term, int ellipsis_rank) {
  const size_t dots = term.find("...");
  if (dots == std::string::npos) return term;
  return term.replace(dots, 3, std::string("76543210").substr(kMaxRank - ellipsis_rank));
}

std::string filtered(const std::string& labels, const std::function<bool(char)>& keep) {
  std::string kept;
  std::copy_if(labels.begin(), labels.end(), std::back_inserter(kept), keep);
  return kept;
}

Expr arranged(const Labelled& x, const std::string& labels) {
  Axes order;
  for (const char label : labels) order.push_back(x.axis(label));
  return transpose(x.value, order);
}

// Takes diagonals where a label repeats, and sums over the labels that are not `needed`.
Labelled simplified(Labelled x, const std::string& needed) {
  for (int axis = x.value.rank() - 1; axis >= 0; --axis) {
    const int first = x.axis(x.axes[axis]);
    if (first == axis && needed.find(x.axes[axis]) != std::string::npos) continue;
    if (first != axis) {
      x.value = select(equal(positions(x.value, first), positions(x.value, axis)), x.value, 0);
    }
    x.value = squeeze(reduce(Reduction::kSum, x.value, {axis}), {axis});
    x.axes.erase(axis, 1);
  }
  return x;
}

// Two operands as one batched matrix product.
Labelled contracted(const Labelled& a, const Labelled& b, const std::string& needed) {
  const auto is_needed = [&](char label) { return needed.find(label) != std::string::npos; };
  const std::string batch = filtered(a.axes, [&](char c) { return b.has(c) && is_needed(c); });
  const std::string inner = filtered(a.axes, [&](char c) { return b.has(c) && !is_needed(c); });
  const std::string rows = filtered(a.axes, [&](char c) { return !b.has(c); });
  const std::string columns = filtered(b.axes, [&](char c) { return !a.has(c); });
  const int lead = static_cast<int>(batch.size());
  const auto matrix = [&](const Expr& x, size_t first) {
    return merge_axes(merge_axes(x, lead + static_cast<int>(first), x.rank()), lead,
                      lead + static_cast<int>(first));
  };
  // A summed axis of extent 1 broadcasts.
  const auto matched = [&](const Labelled& x, const Labelled& other) {
    Shape shape = x.value.shape();
    for (const char label : inner) {
      if (shape[x.axis(label)] == 1) shape[x.axis(label)] = other.value[other.axis(label)];
    }
    return Labelled{expand(x.value, shape), x.axes};
  };
  const Expr left = arranged(matched(a, b), batch + rows + inner);
  const Expr right = arranged(matched(b, a), batch + inner + columns);
  for (int i = 0; i < std::ssize(inner); ++i) {
    left.composer().require_equal(left[left.rank() - std::ssize(inner) + i], right[lead + i],
                                  "the extents of a summed axis");
  }
  const Expr product = matmul(matrix(left, rows.size()), matrix(right, inner.size()));
  const Shape shape = part(product.shape(), 0, lead) +
                      part(left.shape(), lead, lead + static_cast<int>(rows.size())) +
                      part(right.shape(), lead + static_cast<int>(inner.size()), right.rank());
  return {reshape(product, shape), batch + rows + columns};
}

Outputs einsum(const Layer& layer) {
  const std::string equation = filtered(layer.text("equation"), [](char c) { return c != ' '; });
  const size_t arrow = equation.find("->");
  const auto check = [&](bool holds) {
    if (!holds) fail("equation '{}' does not suit its inputs", equation);
  };
  std::string terms = equation.substr(0, arrow) + ",";
  std::vector<Labelled> operands;
  std::string all;
  int widest = 0;
  for (int i = 0; i < std::ssize(layer.inputs); ++i) {
    const size_t comma = terms.find(',');
    check(comma != std::string::npos);
    const int spare = layer[i].rank() - static_cast<int>(spelled(terms.substr(0, comma), 0).size());
    check(spare >= 0);
    operands.push_back({layer[i], spelled(terms.substr(0, comma), spare)});
    check(std::ssize(operands.back().axes) == layer[i].rank());
    widest = std::max(widest, spare);
    all += operands.back().axes;
    terms.erase(0, comma + 1);
  }
  check(terms.empty() && !operands.empty());

  std::string once = filtered(all, [&](char c) {
    return std::isdigit(c) == 0 && std::count(all.begin(), all.end(), c) == 1;
  });
  std::sort(once.begin(), once.end());
  const std::string result =
      spelled(arrow == std::string::npos ? "..." + once : equation.substr(arrow + 2), widest);

  Labelled sum = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) {
    std::string later = result;
    for (size_t k = i + 1; k < operands.size(); ++k) later += operands[k].axes;
    sum = contracted(simplified(sum, later + operands[i].axes),
                     simplified(operands[i], later + sum.axes), later);
  }
  sum = simplified(sum, result);
  check(std::is_permutation(result.begin(), result.end(), sum.axes.begin(), sum.axes.end()));
  return arranged(sum, result);
}

}  // namespace

Family matrix_family() {
  return {"Matrix products",
          {
              {"Einsum", 64, "equation", einsum},
              {"Gemm", 3, "alpha beta broadcast transA transB", gemm},
              {"MatMul", 2, "", plain_matmul},
          }};
}

}  // namespace tare::lower
