// Every tactic that is offered for each case, not just the one that would be chosen, against the
// operator's reference. All memory that a kernel should not touch is NaN before, and must be after.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <map>

#include "builder/targets.h"
#include "cuda/cases.h"
#include "cuda/compile/compiler.h"
#include "cuda/ops/families.h"
#include "cuda/runtime/probe.h"
#include "cuda/tune/trials.h"
#include "engine/views.h"
#include "graph/elements.h"
#include "support/harness.h"

namespace tare::test {
namespace {

using Bytes = std::vector<std::byte>;
constexpr auto kPoison = std::byte{0xFF};

class Writer final : public Sink {
 public:
  explicit Writer(std::byte* to) : next(to) {}
  void write(std::span<const std::byte> bytes) override {
    next = std::copy(bytes.begin(), bytes.end(), next);
  }
  std::byte* next;
};

// One tactic's step, and an image of its arena on the host.
class Bench {
 public:
  Bench(const Net& net, const cuda::Trial& trial, const Target& target) : net_(net), trial_(trial) {
    engine_.program.target = target;
    cuda::add_step(trial, engine_.program);
    machine_ = cuda::open_machine(engine_, {});
    machine_->load();
    arena_ = machine_->allocate(engine_.program.arena_bytes);
    executor_ = machine_->make_executor();
  }

  std::vector<Array> run(const Dims& symbols, std::span<const Array> inputs) {
    symbols_ = symbols;
    image_.assign(engine_.program.arena_bytes, kPoison);
    place_inputs(inputs);
    frame_ = {.symbols = symbols_, .arena = arena_.get()};
    executor_->prepare(frame_);
    executor_->upload(arena_.get(), image_);
    executor_->run();
    const Bytes before = image_;
    executor_->download(image_, arena_.get());

    std::vector<Array> outputs = take_outputs();
    if (trial_.tactic->scratch_bytes > 0) {
      std::fill_n(start_of(views().back()), trial_.tactic->scratch_bytes, kPoison);
    }
    EXPECT_TRUE(image_ == before) << "it wrote outside its outputs";
    return outputs;
  }

 private:
  const std::vector<View>& views() const { return engine_.program.steps[0].views; }
  std::byte* start_of(const View& view) {
    return image_.data() + offset_of(engine_.program, view, symbols_);
  }

  // Calls visit(the element in the image, the element in the array, its size).
  template <class Visit>
  void pair_up(const View& view, const Array& array, Visit visit) {
    const Dims strides = dims_at(view.strides, symbols_);
    const int64_t size = size_of(view.type);
    std::byte* start = start_of(view);
    std::byte* dense = array.bytes().data();
    for_each_index(array.dims(), [&](const Dims& at, int64_t flat) {
      visit(start + dot(at, strides) * size, dense + flat * size, size);
    });
  }

  Array value_of(ValueId id, std::span<const Array> inputs) const {
    if (net_[id].constant) return net_[id].constant->read();
    const auto port = std::find_if(net_.inputs.begin(), net_.inputs.end(),
                                   [&](const Graph::Port& one) { return one.value == id; });
    return inputs[port - net_.inputs.begin()];
  }

  void place_inputs(std::span<const Array> inputs) {
    std::vector<ValueId> read = net_.nodes[0].inputs;
    read.insert(read.end(), net_.nodes[0].operands.begin(), net_.nodes[0].operands.end());
    for (const PackedWeight& weight : trial_.tactic->weights) {
      Writer writer(start_of(views()[weight.view]));
      weight.write(writer);
      EXPECT_EQ(writer.next - start_of(views()[weight.view]), weight.bytes);
      read[weight.view] = -1;
    }
    for (size_t view = 0; view < read.size(); ++view) {
      if (read[view] >= 0) pair_up(views()[view], value_of(read[view], inputs), std::memcpy);
    }
  }

  // Leaves poison in their place.
  std::vector<Array> take_outputs() {
    std::vector<Array> outputs;
    for (int i = trial_.problem->output_view(); i < trial_.problem->scratch_view(); ++i) {
      const View& view = views()[i];
      outputs.emplace_back(view.type, dims_at(view.shape, symbols_));
      pair_up(view, outputs.back(), [](std::byte* placed, std::byte* dense, int64_t size) {
        std::copy_n(placed, size, dense);
        std::fill_n(placed, size, kPoison);
      });
    }
    return outputs;
  }

  const Net& net_;
  const cuda::Trial& trial_;
  EngineFile engine_;
  std::unique_ptr<Machine> machine_;
  std::shared_ptr<std::byte> arena_;
  std::unique_ptr<Executor> executor_;
  Dims symbols_;
  RunFrame frame_;
  Bytes image_;
};

// With TARE_TACTICS_SAMPLED=N, about N of each family, evenly spaced from a place that
// --gtest_random_seed moves.
cuda::Offers sampled(cuda::Offers offers) {
  const char* wanted = std::getenv("TARE_TACTICS_SAMPLED");
  if (wanted == nullptr) return offers;
  std::map<std::string, cuda::Offers> families;
  for (cuda::Offer& offer : offers) {
    const std::string& name = offer.tactic.name;
    const bool is_merged = name.find("merged") != std::string::npos;
    const std::string family = name.substr(0, name.find('.')) + (is_merged ? ", merged" : "");
    families[family].push_back(std::move(offer));
  }
  offers.clear();
  for (auto& [name, members] : families) {
    const int64_t step = ceil_div(std::ssize(members), std::max(std::atoi(wanted), 1));
    for (int64_t i = GTEST_FLAG_GET(random_seed) % step; i < std::ssize(members); i += step) {
      offers.push_back(std::move(members[i]));
    }
  }
  return offers;
}

// By the least precise type that takes part. Integers must be equal, whatever this is.
double tolerance_of(const Net& net) {
  if (net[net.nodes[0].outputs[0]].type == DataType::kFloat8) return 0.125;  // one step of it
  const auto is_short = [](const Value& value) {
    return is_float(value.type) && size_of(value.type) < 4;
  };
  const bool rounds = std::any_of(net.values.begin(), net.values.end(), is_short) ||
                      net.nodes[0].arithmetic.a == DataType::kTf32;
  return rounds ? kFp16Tolerance : kFp32Tolerance;
}

std::vector<Array> inputs_for(const Case& chosen, const Net& net, const Dims& symbols) {
  std::vector<Array> inputs = random_inputs(net, symbols);
  if (!chosen.has_infinities) return inputs;
  const Array first = inputs[0].converted(DataType::kFloat32);
  for (int64_t i = 1; i < 5; ++i)
    first.as<float>()[first.count() * i / 5] = i % 2 != 0 ? INFINITY : -INFINITY;
  inputs[0] = first.converted(inputs[0].type());
  return inputs;
}

void check_offers(const Case& chosen, const Net& net, const Problem& problem, cuda::Offers offers,
                  const Target& target) {
  std::erase_if(offers, [](const cuda::Offer& offer) { return !offer.tactic.declined.empty(); });
  offers = sampled(std::move(offers));
  std::vector<cuda::Candidate> candidates;
  for (const cuda::Offer& offer : offers) candidates.push_back({&problem, &offer});
  cuda::Compiler compiler({target});
  const std::vector<cuda::Trial> trials = cuda::compile_trials(candidates, target.gpu, compiler);

  const std::vector<Dims> runs = trial_symbols(net);
  std::vector<std::vector<Array>> expected;
  for (const Dims& symbols : runs)
    expected.push_back(evaluate(net, inputs_for(chosen, net, symbols)));

  int tried = 0;
  for (const cuda::Trial& trial : trials) {
    if (!trial.rejected.empty()) {
      fmt::print("{} is left out: {}\n", trial.tactic->name, trial.rejected);
      continue;
    }
    SCOPED_TRACE(trial.tactic->name);
    Bench bench(net, trial, target);
    for (size_t run = 0; run < runs.size(); ++run) {
      EXPECT_TRUE(matches(bench.run(runs[run], inputs_for(chosen, net, runs[run])), expected[run],
                          tolerance_of(net)))
          << "with the symbols at " << text(runs[run]);
    }
    ++tried;
  }
  EXPECT_GT(tried, 0);
}

class EveryTactic : public testing::TestWithParam<std::string> {};

TEST_P(EveryTactic, MatchesTheReference) {
  TARE_NEEDS_TARGET("cuda");
  const Case& chosen = find_case(GetParam());
  const Net net = chosen.net();
  const Problem problem = chosen.problem(net);
  const Target target = cuda::describe_gpu(0);
  check_offers(chosen, net, problem, cuda::all_offers(problem, target), target);
}

// A later GPU still has the instructions of Xavier and the T4, and so can check their kernels.
class OlderAtoms : public testing::TestWithParam<std::pair<int, const char*>> {};

TEST_P(OlderAtoms, MatchTheReference) {
  TARE_NEEDS_TARGET("cuda");
  const auto [sm, name] = GetParam();
  const Target target = cuda::describe_gpu(0);
  if (target.gpu.sm <= sm) GTEST_SKIP() << "needs a GPU later than sm_" << sm;
  const Case& chosen = find_case(name);
  const Net net = chosen.net();
  const Problem problem = chosen.problem(net);
  cuda::Offers offers = cuda::all_offers(problem, find_target(fmt::format("sm_{}", sm), 0));
  std::erase_if(offers,
                [](const cuda::Offer& offer) { return !offer.tactic.name.starts_with("mma."); });
  check_offers(chosen, net, problem, std::move(offers), target);
}

INSTANTIATE_TEST_SUITE_P(Gpu, OlderAtoms,
                         testing::Values(std::pair(72, "conv_3x3"), std::pair(72, "conv_int8"),
                                         std::pair(72, "matmul_batched"),
                                         std::pair(75, "conv_ragged"), std::pair(75, "matmul_deep"),
                                         std::pair(75, "bytes_3x3"), std::pair(75, "bytes_1x1"),
                                         std::pair(75, "blocked_int4"),
                                         std::pair(75, "attention_narrow")),
                         [](const auto& test) {
                           return fmt::format("sm{}_{}", test.param.first, test.param.second);
                         });

std::vector<std::string> case_names() {
  std::vector<std::string> names;
  for (const Case& one : cases()) names.push_back(one.name);
  return names;
}

INSTANTIATE_TEST_SUITE_P(Gpu, EveryTactic, testing::ValuesIn(case_names()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace tare::test
