#include "cuda/cases.h"
#include "graph/ops/attention.h"

namespace tare::test {
namespace {

struct Heads {
  const char* name;
  Dims q;
  int64_t keys;  // negative: any number up to so many
  int64_t width;
  DataType type = DataType::kFloat16;
  Dims mask = {};  // without its last axis
  int64_t group = 1;
  float scale = 0.4F;
};

void define(Net& net, const Heads& h) {
  const Dim keys = h.keys < 0 ? net.symbol(1, -h.keys) : h.keys;
  const int64_t shared = h.q[1] / h.group;
  std::vector<ValueId> inputs = {net.input(to_shape(h.q), h.type),
                                 net.input({h.q[0], shared, keys, h.q[3]}, h.type),
                                 net.input({h.q[0], shared, keys, h.width}, h.type)};
  if (!h.mask.empty()) inputs.push_back(net.input({h.mask[0], h.mask[1], h.mask[2], keys}));
  net.op<ops::Attention>({h.scale}, inputs);
}

}  // namespace

void add_attention_cases(std::vector<Case>& all) {
  using enum DataType;
  const Heads layers[] = {
      {"masked", {2, 2, 7, 12}, -70, 150, kFloat32, {2, 1, 1}},
      {"fp32", {1, 2, 70, 72}, 65, 20, kFloat32, {}, 2},
      {"halves", {1, 2, 130, 64}, 270, 64},
      {"bf16", {1, 2, 40, 24}, 70, 40, kBfloat16},
      {"pairs", {4, 1, 40, 32}, 134, 32, kFloat16, {2, 1, 40}},
      {"dynamic", {2, 2, 20, 80}, -140, 40, kFloat16, {2, 1, 1}, 2},
      {"narrow", {3, 1, 33, 12}, 49, 20, kFloat16, {}, 1, -0.3F},
      {"wide", {1, 1, 20, 512}, 70, 512, kFloat16, {}, 1, 0.1F},
      {"decoding", {1, 2, 1, 128}, -140, 128, kFloat16, {1, 1, 1}, 2},
  };
  for (const Heads& layer : layers) {
    all.push_back({std::string("attention_") + layer.name, Lying::kPaddedRows,
                   [layer](Net& net) { define(net, layer); }});
  }
}

}  // namespace tare::test
