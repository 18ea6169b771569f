// Compiling needs no GPU, so these run wherever a suitable NVRTC is installed.
#include "cuda/compile/compiler.h"

#include <glob.h>

#include <algorithm>

#include "base/failure.h"
#include "builder/targets.h"
#include "cuda/cases.h"
#include "cuda/compile/nvrtc.h"
#include "cuda/ops/families.h"
#include "graph/ops/elementwise.h"
#include "support/harness.h"

#define NEEDS_NVRTC(compiler)                                                   \
  if (const auto found = guarded([&] { return (compiler).version(); }); !found) \
  GTEST_SKIP() << found.error().message

namespace tare::test {
namespace {

using cuda::Compiler;

// One case for each kernel file, and each way in which a file depends on the GPU.
constexpr const char* kSamples[] = {
    "conv_fp32",        "matmul_vector",       "conv_computed_weights",
    "attention_masked", "elementwise_ragged",  "resize_cubic_packed",
    "pad_2_packed",     "gather_packed",       "average_pool_planar",
    "arg_max",          "softmax_rows",        "instance_norm",
    "scan_sum",         "top_k_ties",          "scatter_1",
    "suppress",         "matmul_int8",         "matmul_batched",
    "copy_to_planes",   "conv_transposed_3x3", "conv_dynamic"};
constexpr int kGenerations[] = {53, 62, 72, 75, 87, 90, 120};

std::string source_of(const char* name, const Target& target) {
  const Case& chosen = find_case(name);
  const Problem problem = chosen.problem(chosen.net());
  cuda::Offers offers = cuda::all_offers(problem, target);
  std::erase_if(offers, [](const cuda::Offer& offer) { return !offer.tactic.declined.empty(); });
  const auto is_faster = [](const cuda::Offer& a, const cuda::Offer& b) {
    return a.tactic.seconds < b.tactic.seconds;
  };
  return std::min_element(offers.begin(), offers.end(), is_faster)->kernels(problem)[0].source;
}

class Generation : public testing::TestWithParam<int> {};

// Each takes a convolution and its share of the samples: all on all would take minutes.
TEST_P(Generation, CompilesKernelsWithNoStack) {
  Target target = find_target(fmt::format("sm_{}", GetParam()), 0);
  target.gpu.cuda_version = 0;  // any NVRTC that knows the GPU will do
  Compiler compiler({target});
  NEEDS_NVRTC(compiler);
  std::vector<const char*> names = {"conv_3x3"};
  for (size_t i = 0; i < std::size(kSamples); ++i) {
    if (kGenerations[i % std::size(kGenerations)] == GetParam()) names.push_back(kSamples[i]);
  }
  std::vector<std::string> sources;
  sources.reserve(names.size());
  for (const char* name : names) sources.push_back(source_of(name, target));
  const std::vector<Compiler::Output> outputs = compiler.compile(sources);
  for (size_t i = 0; i < names.size(); ++i) {
    EXPECT_EQ(outputs[i].rejected, "") << names[i];
    EXPECT_GT(outputs[i].code.bytes.size(), 1000) << names[i];
  }
}

INSTANTIATE_TEST_SUITE_P(Sm, Generation, testing::ValuesIn(kGenerations),
                         testing::PrintToStringParamName());

// The emulator has no wgmma, so this is all that checks its atoms without a GPU.
TEST(WarpgroupAtoms, CompileWithNoStackAndNoStalls) {
  const Target target = find_target("h100", 0);
  Compiler compiler({target});
  NEEDS_NVRTC(compiler);
  for (const char* name : {"conv_fp32_deep", "conv_fp32_sixteen", "conv_tf32", "conv_bf16",
                           "conv_infinite_groups", "bytes_3x3", "bytes_1x1", "fp8_to_fp8"}) {
    const Problem problem = find_case(name).problem(find_case(name).net());
    const cuda::Offers offers = cuda::all_offers(problem, target);
    const auto whole = std::find_if(offers.begin(), offers.end(), [](const cuda::Offer& offer) {
      return offer.tactic.declined.empty() && offer.tactic.name.starts_with("wgmma") &&
             offer.tactic.name.find("split") == std::string::npos;
    });
    ASSERT_NE(whole, offers.end()) << name;
    const std::string source = whole->kernels(problem).front().source;
    EXPECT_EQ(compiler.compile({&source, 1}).front().rejected, "") << name;
  }
}

class Compiling : public testing::Test {
 protected:
  void SetUp() override { NEEDS_NVRTC(compiler); }

  Compiler::Output compile(const std::string& body) {
    const std::string source = R"(extern "C" __global__ void kernel(int* p) { )" + body + " }";
    return compiler.compile({&source, 1}).front();
  }

  std::string only_entry() const {
    glob_t found = {};
    glob((folder / "cache/*").c_str(), 0, nullptr, &found);
    std::string path = found.gl_pathc == 1 ? found.gl_pathv[0] : "";
    globfree(&found);
    return path;
  }

  TempFolder folder;
  Compiler compiler{{.target = find_target("h100", 0), .kernel_cache = folder / "cache"}};
};

TEST_F(Compiling, GivesTheSameBytesFromAWarmOrDamagedCache) {
  const std::string cold = compile("*p = 7;").code.bytes;
  const std::string entry = read_file(only_entry(), 1 << 20);
  EXPECT_EQ(compile("*p = 7;").code.bytes, cold);

  std::string flipped = entry;
  flipped[flipped.size() / 2] ^= 1;
  for (const std::string& damaged : {flipped, entry.substr(0, 10)}) {
    write_file(only_entry(), damaged);
    EXPECT_EQ(compile("*p = 7;").code.bytes, cold);
    EXPECT_EQ(read_file(only_entry(), 1 << 20), entry);
  }
}

TEST_F(Compiling, WorksWhereTheCacheCannotBeWritten) {
  write_file(folder / "cache", "a file, not a folder");
  EXPECT_FALSE(compile("*p = 7;").code.bytes.empty());
}

TEST_F(Compiling, RejectsAKernelWithAStackAlsoFromTheCache) {
  for (int time = 0; time < 2; ++time) {
    EXPECT_EQ(compile("volatile int a[64]; a[p[0]] = p[1]; *p = a[p[2]];").rejected,
              "it needs 256 bytes of stack");
  }
}

// NVIDIA's own sine and others reduce large arguments through local memory.
TEST_F(Compiling, NoFunctionOfAFormulaNeedsAStack) {
  for (const DataType type : {DataType::kFloat32, DataType::kInt64}) {
    const Strided tensor = {{type, {64}}, {1}};
    Problem problem = {make_op<ops::Elementwise>({{64}}), {}, {}, {tensor}, {tensor}};
    Formula& all = problem.epilogue;
    const int x = all.operand(0, type);
    for (int number = static_cast<int>(Fn::kNeg); number < static_cast<int>(Fn::kSelect);
         ++number) {
      const auto fn = static_cast<Fn>(number);
      Formula longer = all;
      const int value = longer.apply(fn, all.last(), arity(fn) > 1 ? x : -1);
      if (longer.terms[value].type != type) longer.cast(value, type);
      if (guarded([&] { longer.validate(1, 1); })) all = longer;  // else it is for the other type
    }
    ASSERT_GT(all.last(), 20);
    const std::string source =
        cuda::all_offers(problem, find_target("h100", 0)).back().kernels(problem).front().source;
    EXPECT_EQ(compiler.compile({&source, 1}).front().rejected, "") << name_of(type);
  }
}

TEST_F(Compiling, ShowsTheLogOfSourceThatIsWrong) {
  EXPECT_NE(failure_of([&] { compile("nonsense;"); }).find("nonsense"), std::string::npos);
}

TEST(Nvrtc, MustSuitTheGpuAndItsDriver) {
  const auto suits = [](int version, int sm, int driver) {
    return cuda::why_unsuitable(version, {.gpu = {.sm = sm, .cuda_version = driver}}).empty();
  };
  EXPECT_TRUE(suits(10020, 53, 10020));
  EXPECT_FALSE(suits(11080, 53, 10020));
  EXPECT_TRUE(suits(11080, 87, 11040));
  EXPECT_FALSE(suits(12000, 87, 11040));
  EXPECT_TRUE(suits(12090, 90, 13000));
  EXPECT_FALSE(suits(11080, 90, 13000));
  EXPECT_FALSE(suits(13000, 72, 13000));
}

TEST(Nvrtc, ThatIsMissingComesWithTheCommandThatInstallsIt) {
  const auto refusal = [](const char* target, const char* path) {
    return failure_of(
        [&] { Compiler({.target = find_target(target, 0), .nvrtc = path}).version(); });
  };
  EXPECT_NE(refusal("nano", "/missing/libnvrtc.so").find("cudatoolkit=10.2"), std::string::npos);
  EXPECT_NE(refusal("h100", "/missing/libnvrtc.so").find("pip install"), std::string::npos);
  EXPECT_NE(refusal("h100", "libm.so.6").find("is not NVRTC"), std::string::npos);
}

}  // namespace
}  // namespace tare::test
