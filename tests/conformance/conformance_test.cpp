#include <random>

#include "base/failure.h"
#include "builder/builder.h"
#include "conformance/cases.h"
#include "graph/elements.h"
#include "graph/evaluate.h"
#include "graph/tiling.h"
#include "support/harness.h"

namespace tare::test {

// GoogleTest would otherwise print a table's bytes into its test's name.
void PrintTo(const Table& table, std::ostream* out) { *out << table.name; }

namespace {

std::vector<Table> all_tables() {
  std::vector<Table> tables = arithmetic_tables();
  for (const Table& table : movement_tables()) tables.push_back(table);
  return tables;
}

class Conformance : public testing::TestWithParam<Table> {
 protected:
  static void run_all(const BuildOptions& options) {
    TARE_NEEDS_TARGET(options.target);
    for (const Case& one : GetParam().cases) EXPECT_TRUE(conforms(one.net(), options)) << one.name;
  }
};

TEST_P(Conformance, Cpu) { run_all({.target = "cpu"}); }
TEST_P(Conformance, CudaFp32) { run_all({.target = "cuda"}); }
TEST_P(Conformance, CudaFp16) { run_all({.target = "cuda", .precision = DataType::kFloat16}); }

// Compiling takes about a second a kernel, so this is one case of each table.
TEST_P(Conformance, CompilesForH100) {
  const TempFolder folder;
  const Result<Ledger> ledger = guarded([&] {
    return build_engine(GetParam().cases.back().net(), folder / "x.tare",
                        {.target = "h100", .precision = DataType::kFloat16});
  });
  if (!ledger && ledger.error().code == ErrorCode::kUnavailable)
    GTEST_SKIP() << ledger.error().message;
  ASSERT_TRUE(ledger) << ledger.error().message;
  EXPECT_EQ(unwrap(read_ledger(folder / "x.tare")).peak(), ledger->peak());
}

// Cuts about half of the axes. On an axis that varies, the window is what is left of it.
Box random_window(const Shape& shape, std::mt19937& random) {
  Box window = whole(shape);
  for (Range& range : window) {
    const int64_t extent = range.end.at_max();
    if (extent == 0 || random() % 2 == 0) continue;
    const auto begin = static_cast<int64_t>(random() % extent);
    const auto end = begin + 1 + static_cast<int64_t>(random() % (extent - begin));
    range = {min(begin, range.end), min(end, range.end)};
  }
  return window;
}

Array part_of(const Array& array, Box window, SymbolValues symbols) {
  for (int axis = 0; axis < array.rank(); ++axis) {
    const int64_t begin = window[axis].begin.at(symbols);
    const int64_t end = window[axis].end.at(symbols);
    ensure(0 <= begin && begin <= end && end <= array.dims()[axis],
           "a window is within its tensor");
    window[axis] = {begin, end};
  }
  return cropped(array, window);
}

// A tile, evaluated on windows of the arrays that the whole node read.
Array evaluate_tile(const Graph& graph, const Node& node, const NodeTile& tile,
                    const Evaluation& state) {
  std::vector<Array> inputs;
  std::vector<TensorType> types;
  for (size_t i = 0; i < tile.inputs.size(); ++i) {
    inputs.push_back(part_of(state[node.inputs[i]], tile.inputs[i], state.symbols()));
    types.push_back({inputs.back().type(), shape_of(tile.inputs[i])});
  }
  std::vector<Array> operands;
  for (size_t i = 0; i < tile.operands.size(); ++i) {
    operands.push_back(part_of(state[node.operands[i]], tile.operands[i], state.symbols()));
  }
  Requirements require;
  const std::vector<TensorType> results = tile.op->infer(types, require);
  return evaluate(tile.epilogue, evaluate(*tile.op, inputs, results, state.symbols())[0], operands,
                  {graph[node.outputs[0]].type, results[0].shape}, state.symbols());
}

// Gives the number of tiles that were compared.
int check_tiles(const Graph& graph, const Dims& symbols, std::mt19937& random) {
  int compared = 0;
  Evaluation state(graph, random_inputs(graph, symbols));
  for (const Node& node : graph.nodes) {
    const std::vector<Array> outputs = state.compute(node);
    for (int i = 0; i < (node.inputs.empty() ? 2 : 24); ++i) {
      const Box window = random_window(graph[node.outputs[0]].shape, random);
      const std::optional<NodeTile> tile = tile_node(graph, node, window);
      const Array expected = part_of(outputs[0], window, state.symbols());
      if (!tile || expected.count() == 0) continue;
      EXPECT_TRUE(matches(evaluate_tile(graph, node, *tile, state), expected, 1e-6))
          << node.op->name();
      ++compared;
    }
    state.advance(outputs);
  }
  return compared;
}

TEST_P(Conformance, EveryTileIsItsWindowOfTheWhole) {
  std::mt19937 random(1);
  int compared = 0;
  for (const Case& one : GetParam().cases) {
    SCOPED_TRACE(one.name);
    const Net net = one.net();
    for (const Dims& symbols : trial_symbols(net)) {
      EXPECT_EQ(failure_of([&] { compared += check_tiles(net, symbols, random); }), "");
    }
  }
  EXPECT_GT(compared, 8 * GetParam().cases.size());
}

INSTANTIATE_TEST_SUITE_P(, Conformance, testing::ValuesIn(all_tables()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tare::test
