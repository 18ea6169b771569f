#include "cuda/cases.h"
#include "graph/ops/recurrent.h"

namespace tare::test {

void add_recurrent_cases(std::vector<Case>& all) {
  using Cell = ops::Recurrent::Cell;
  const auto add = [&](const char* name, ops::RecurrentAttributes op, const Dims& lengths,
                       int64_t directions, int64_t hidden, DataType type) {
    all.push_back({std::string("recurrent_") + name, Lying::kRowMajor, [=](Net& net) {
                     const int64_t batch = std::ssize(lengths);
                     const int64_t width = op.gates() * hidden;
                     std::vector<ValueId> inputs = {
                         net.input({net.symbol(1, 4), batch, directions, width}, type),
                         net.random({directions, hidden, width}, 0.1F, type),
                         net.input({op.states(), batch, directions, hidden}, type),
                         net.constant(Array::of({batch}, lengths))};
                     if (op.cell == Cell::kGruResetLate)
                       inputs.push_back(net.random({directions, hidden}));
                     net.op<ops::Recurrent>(op, inputs);
                   }});
  };
  add("lstm", {Cell::kLstm}, {4, 2}, 2, 70, DataType::kFloat16);
  add("gru", {Cell::kGru, true}, {3}, 1, 21, DataType::kFloat32);
  add("gru_reset_late", {Cell::kGruResetLate}, {9, 0, 1, 2, 3, 4, 4, 4, 3}, 1, 12,
      DataType::kFloat16);
  add("relu", {Cell::kRelu}, {4}, 1, 130, DataType::kFloat32);
}

}  // namespace tare::test
