// A TensorRT program in small, on the CPU target, where bindings are host memory.
#pragma once

#include <NvInfer.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <deque>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

namespace nvinfer1::test {

using Values = std::vector<float>;
using Extents = std::vector<int32_t>;

inline Extents extents(const Dims& dims) { return {dims.d, dims.d + std::max(dims.nbDims, 0)}; }

inline Values counting(int count, float first = 0) {
  Values values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

struct Program : ILogger {
  enum Batch : uint8_t { kImplicit, kExplicit };

  explicit Program(Batch batch, const Dims& dims = {-1, {}})
      : network(builder->createNetworkV2(batch)) {
    setenv("TARE_TARGET", "cpu", 1);
    if (dims.nbDims >= 0) x = network->addInput("x", DataType::kFLOAT, dims);
  }

  void log(Severity severity, const char* message) noexcept override {
    (severity <= Severity::kERROR ? errors : notes) += message;
  }

  Weights weights(Values values) {
    kept.push_back(std::move(values));
    return {DataType::kFLOAT, kept.back().data(), static_cast<int64_t>(kept.back().size())};
  }
  ITensor& constant(const Dims& dims, Values values) {
    return *network->addConstant(dims, weights(std::move(values)))->getOutput(0);
  }

  void allow(const Dims& least, const Dims& most, const char* input = "x") const {
    IOptimizationProfile* profile = builder->createOptimizationProfile();
    profile->setDimensions(input, OptProfileSelector::kMIN, least);
    profile->setDimensions(input, OptProfileSelector::kOPT, most);
    profile->setDimensions(input, OptProfileSelector::kMAX, most);
    config->addOptimizationProfile(profile);
  }

  // Marks the layer's output as "y", builds, serialises, loads and makes a context.
  bool open(ILayer* last = nullptr) {
    if (last != nullptr) {
      last->getOutput(0)->setName("y");
      network->markOutput(*last->getOutput(0));
    }
    plan.reset(builder->buildSerializedNetwork(*network, *config));
    if (plan) engine.reset(runtime->deserializeCudaEngine(plan->data(), plan->size()));
    if (engine) context.reset(engine->createExecutionContext());
    return context != nullptr;
  }

  Values run(Values input, int batch = 1) const {
    if (!context) return {};
    const Extents dims = extents(context->getBindingDimensions(1));
    Values output(std::accumulate(dims.begin(), dims.end(), batch, std::multiplies<>()));
    void* bindings[] = {input.data(), output.data()};
    return context->enqueue(batch, bindings, nullptr, nullptr) ? output : Values();
  }

  // What the layer gives, after which the program is spent.
  Values result(ILayer* last, Values input, int batch = 1) {
    builder->setMaxBatchSize(batch + 1);
    EXPECT_TRUE(open(last)) << errors;
    return run(std::move(input), batch);
  }

  std::string errors;
  std::string notes;
  std::deque<Values> kept;
  std::unique_ptr<IBuilder> builder{createInferBuilder(*this)};
  std::unique_ptr<IBuilderConfig> config{builder->createBuilderConfig()};
  std::unique_ptr<INetworkDefinition> network;
  std::unique_ptr<IRuntime> runtime{createInferRuntime(*this)};
  std::unique_ptr<IHostMemory> plan;
  std::unique_ptr<ICudaEngine> engine;
  std::unique_ptr<IExecutionContext> context;
  ITensor* x = nullptr;
};

inline testing::AssertionResult says(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no \"" << part << "\" in: " << text;
}

}  // namespace nvinfer1::test
