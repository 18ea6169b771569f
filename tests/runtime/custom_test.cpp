// Custom layers through the public API. The layer only copies, which both devices can do with no
// compiler: it swaps the halves of each image by way of its scratch.
#include <cstring>
#include <numeric>

#include "base/failure.h"
#include "runtime/allocations.h"
#include "support/harness.h"
#if TARE_HAS_CUDA
#include "cuda/runtime/driver.h"
#endif

namespace tare::test {
namespace {

constexpr int64_t kScratch = 3 << 20;
const std::string kState("any\0bytes", 9);

class SwapHalves final : public CustomLayer {
 public:
  explicit SwapHalves(Device device) : device_(device) {}

  Status run(const Arguments& given) override {
    const Tensor& x = given.inputs[0];
    if (x.type != DataType::kFloat32 || given.scratch.size() != kScratch ||
        reinterpret_cast<uintptr_t>(x.data) % 16 != 0) {
      return Error{ErrorCode::kInternal, "not as promised"};
    }
    const int64_t half = x.dims[1] * x.dims[2] * x.dims[3] * 2;
    std::byte* kept = given.scratch.data();
    auto* y = static_cast<std::byte*>(given.outputs[0].data);
    copy(kept, x.data, x.dims[0] * 2 * half, given.stream);
    for (int64_t part = 0; part < 2 * x.dims[0]; ++part) {
      copy(y + part * half, kept + (part ^ 1) * half, half, given.stream);
    }
    return {};
  }

 private:
  void copy(std::byte* to, const void* from, int64_t bytes, [[maybe_unused]] Stream stream) const {
    if (device_ == Device::kCpu) std::memcpy(to, from, bytes);
#if TARE_HAS_CUDA
    if (device_ == Device::kCpu) return;
    TARE_CU(cuMemcpyDtoDAsync, cuda::device_address(to),
            cuda::device_address(static_cast<const std::byte*>(from)), bytes, stream);
#endif
  }

  Device device_;
};

const CustomLayers kLayers = {{"swap", [](std::string_view state, Device device) {
                                 EXPECT_EQ(state, kState);
                                 return std::unique_ptr<CustomLayer>(new SwapHalves(device));
                               }}};

// Its neighbours want the channels last, and it reads a window and writes into a concatenation.
Network network_around(bool custom) {
  Network network;
  std::vector<float> weights(16 * 16);
  for (size_t i = 0; i < weights.size(); ++i)
    weights[i] = static_cast<float>(i * 7 % 11) / 40 - 0.1F;
  const Tensor mix = network.constant({16, 16, 1, 1}, weights);
  const Tensor input = network.dynamic_input("x", {{1, 16, 3, 5}, {3, 16, 3, 5}});
  const Tensor x = slice(conv(input, mix), 1, 1, 9);
  const Tensor y =
      custom ? custom_layer("swap", {x}, {{{.shape = layer("Shape", {x})}}, kState, kScratch})[0]
             : concat({slice(x, 1, 4, 8), slice(x, 1, 0, 4)}, 1);
  network.output("y", conv(concat({x, relu(y)}, 1), mix));
  return network;
}

class Custom : public testing::TestWithParam<const char*> {
 protected:
  TempFolder folder;
  std::string path = folder / "custom.tare";
};

TEST_P(Custom, MatchesTheSameLayerMadeOfViews) {
  TARE_NEEDS_TARGET(GetParam());
  for (const DataType precision : {DataType::kFloat32, DataType::kFloat16}) {
    const BuildOptions options{.target = GetParam(), .precision = precision};
    const Ledger ledger = unwrap(build(network_around(true), path, options));
    const auto memory = ledger.bounds_device ? Ledger::Memory::kDevice : Ledger::Memory::kHost;
    EXPECT_GE(ledger.total(memory, Ledger::Part::kActivations), kScratch);
    const Engine engine = unwrap(Engine::load(path, {.custom_layers = kLayers}));
    unwrap(build(network_around(false), path, options));
    const Engine plain = unwrap(Engine::load(path));
    for (const int64_t batch : {3, 1}) {
      const Array x(DataType::kFloat32, {batch, 16, 3, 5});
      std::iota(x.as<float>().begin(), x.as<float>().end(), -300.0F);
      EXPECT_TRUE(matches(run_poisoned(engine, {&x, 1}), run_poisoned(plain, {&x, 1}),
                          precision == DataType::kFloat16 ? kFp16Tolerance : kFp32Tolerance));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(On, Custom, testing::Values("cpu", "cuda"),
                         [](const auto& target) { return target.param; });

TEST(CustomLayers, AreAskedForAtLoadAndRunWithNoAllocation) {
  const TempFolder folder;
  unwrap(build(network_around(true), folder / "e", {.target = "cpu"}));
  const Result<Engine> refused = Engine::load(folder / "e");
  ASSERT_FALSE(refused);
  EXPECT_NE(refused.error().message.find("of the type 'swap'"), std::string::npos);

  Context context =
      unwrap(unwrap(Engine::load(folder / "e", {.custom_layers = kLayers})).create_context());
  const int64_t before = allocations();
  EXPECT_TRUE(context.run());
  EXPECT_EQ(allocations(), before);
}

}  // namespace
}  // namespace tare::test
