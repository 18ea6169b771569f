#include "tare/c_api.h"

#include <gmock/gmock.h>

#include <thread>

#include "base/failure.h"
#include "base/file.h"
#include "support/harness.h"
#include "tare/tare.h"

namespace tare {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// y = relu(x), for one to four rows of two.
class CApi : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    TARE_NEEDS_TARGET(GetParam());
    Network network;
    network.output("y", relu(network.dynamic_input("x", {{1, 2}, {4, 2}})));
    ledger_ = unwrap(build(network, path_, {.target = GetParam()}));
    ASSERT_EQ(tare_engine_load(path_.c_str(), 0, 0, &engine_), TARE_OK) << tare_last_error();
    ASSERT_EQ(tare_context_create(engine_, nullptr, 0, 0, &context_), TARE_OK);
  }

  void TearDown() override {
    tare_context_free(context_);
    tare_engine_free(engine_);
  }

  static std::vector<float> run(tare_context* context) {
    const int64_t dims[] = {2, 2};
    std::vector<float> values = {1, -2, -3, 4};
    EXPECT_EQ(tare_context_set_shape(context, "x", dims, 2), TARE_OK);
    EXPECT_EQ(tare_context_write(context, "x", values.data(), 16), TARE_OK);
    EXPECT_EQ(tare_context_run(context), TARE_OK);
    EXPECT_EQ(tare_context_read(context, "y", values.data(), 16), TARE_OK);
    return values;
  }

  test::TempFolder folder_;
  std::string path_ = folder_ / "relu.tare";
  Ledger ledger_;
  tare_engine* engine_ = nullptr;
  tare_context* context_ = nullptr;
};

TEST_P(CApi, DescribesAnEngine) {
  const tare_port& input = *tare_engine_input(engine_, 0);
  EXPECT_STREQ(input.name, "x");
  EXPECT_EQ(input.type, TARE_FLOAT32);
  EXPECT_THAT(Dims(input.min, input.min + input.rank), ElementsAre(1, 2));
  EXPECT_THAT(Dims(input.max, input.max + input.rank), ElementsAre(4, 2));
  EXPECT_EQ(input.bytes, 32);
  EXPECT_STREQ(tare_engine_output(engine_, 0)->name, "y");
  EXPECT_EQ(tare_engine_input(engine_, 1), nullptr);
  EXPECT_EQ(tare_version(), version());

  tare_ledger ledger = {};
  ASSERT_EQ(tare_read_ledger(path_.c_str(), &ledger), TARE_OK);
  EXPECT_EQ(ledger.peak, ledger_.peak());
  EXPECT_EQ(ledger.host, ledger_.total(Ledger::Memory::kHost));
}

TEST_P(CApi, RunsAtAChosenShapeAfterItsEngineIsFreed) {
  tare_engine_free(std::exchange(engine_, nullptr));
  EXPECT_THAT(run(context_), ElementsAre(1, 0, 0, 4));
  const int64_t* dims = nullptr;
  size_t rank = 0;
  ASSERT_EQ(tare_context_shape(context_, "y", &dims, &rank), TARE_OK);
  EXPECT_THAT(Dims(dims, dims + rank), ElementsAre(2, 2));
}

TEST_P(CApi, LoadsBytesAndRunsOnTheCallersMemory) {
  const std::string bytes = read_file(path_, 1 << 20);
  tare_engine* engine = nullptr;
  tare_context* context = nullptr;
  ASSERT_EQ(tare_engine_load_bytes(bytes.data(), bytes.size(), 0, 0, &engine), TARE_OK);
  ASSERT_EQ(tare_context_create(engine, nullptr, 0, TARE_CONTEXT_NO_BUFFERS, &context), TARE_OK);
  EXPECT_EQ(tare_context_enqueue(context, nullptr), TARE_INVALID_ARGUMENT);
  for (const char* port : {"x", "y"}) {
    void* memory = nullptr;
    ASSERT_EQ(tare_context_buffer(context_, port, &memory), TARE_OK);
    ASSERT_EQ(tare_context_bind(context, port, memory), TARE_OK);
  }
  EXPECT_THAT(run(context), ElementsAre(1, 0, 0, 4));
  tare_context_free(context);
  tare_engine_free(engine);
}

TEST_P(CApi, SaysWhatIsWrong) {
  tare_engine* engine = engine_;
  EXPECT_EQ(tare_engine_load((folder_ / "absent").c_str(), 0, 0, &engine), TARE_BAD_INPUT);
  EXPECT_THAT(tare_last_error(), HasSubstr("absent"));
  EXPECT_EQ(engine, nullptr);
  EXPECT_EQ(tare_engine_load(path_.c_str(), 0, 8, &engine), TARE_INVALID_ARGUMENT);
  EXPECT_THAT(tare_last_error(), HasSubstr("no flag 0x8"));
  EXPECT_EQ(tare_engine_load_bytes(nullptr, 0, 0, 0, &engine), TARE_BAD_INPUT);
  EXPECT_EQ(tare_engine_load(nullptr, 0, 0, &engine), TARE_INVALID_ARGUMENT);
  EXPECT_EQ(tare_context_set_shape(context_, "x", nullptr, 2), TARE_INVALID_ARGUMENT);
  char byte = 0;  // SIZE_MAX is what a failed read() or ftell() turns into
  EXPECT_EQ(tare_context_write(context_, "x", &byte, SIZE_MAX), TARE_INVALID_ARGUMENT);
  EXPECT_EQ(tare_context_read(context_, "y", &byte, SIZE_MAX), TARE_INVALID_ARGUMENT);
  EXPECT_EQ(tare_context_write(context_, "z", "", 0), TARE_INVALID_ARGUMENT);
  EXPECT_THAT(tare_last_error(), HasSubstr("no input called 'z'"));

  std::thread([] { EXPECT_EQ(tare_context_run(nullptr), TARE_INVALID_ARGUMENT); }).join();
  EXPECT_THAT(tare_last_error(), HasSubstr("no input called 'z'")) << "each thread has its own";
}

INSTANTIATE_TEST_SUITE_P(On, CApi, testing::Values("cpu", "cuda"),
                         [](const auto& info) { return std::string(info.param); });

}  // namespace
}  // namespace tare
