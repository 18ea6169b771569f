// C3D, layer by layer through TensorRT's API, on the GPU: c3d_nvinfer WEIGHTS CLIP
// It is C++14 and names nothing of tare's. c3d.cpp is the same network through tare's own API.
#include <NvInfer.h>
#include <cuda_runtime_api.h>

#include <memory>

#include "c3d_files.h"

using namespace nvinfer1;

namespace {

class Logger : public ILogger {
  void log(Severity severity, const char* message) noexcept override {
    if (severity <= Severity::kINFO) std::fprintf(stderr, "%s\n", message);
  }
};

template <class T>
std::unique_ptr<T> owned(T* object) {
  if (object == nullptr) std::exit(1);  // the logger has said why
  return std::unique_ptr<T>(object);
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
  std::exit(1);
}

void define(INetworkDefinition& network, Floats& file) {
  const auto next = [&](int count) {
    return Weights{DataType::kFLOAT, file.take(count).data(), count};
  };
  const auto relu = [&](ILayer* layer) {
    return network.addActivation(*layer->getOutput(0), ActivationType::kRELU)->getOutput(0);
  };

  ITensor* x = network.addInput("clip", DataType::kFLOAT, Dims{5, {1, 3, 16, 112, 112}});
  for (int stage = 0; stage < 5; ++stage) {
    const int width = kStages[stage].width;
    for (int i = 0; i < kStages[stage].convolutions; ++i) {
      const Weights kernel = next(width * x->getDimensions().d[1] * 27);
      IConvolutionLayer* conv =
          network.addConvolutionNd(*x, width, Dims3{3, 3, 3}, kernel, next(width));
      conv->setPaddingNd(Dims3{1, 1, 1});
      x = relu(conv);
    }
    const Dims3 window{stage == 0 ? 1 : 2, 2, 2};
    IPoolingLayer* pool = network.addPoolingNd(*x, PoolingType::kMAX, window);
    pool->setStrideNd(window);
    if (stage == 4) pool->setPaddingNd(Dims3{0, 1, 1});
    x = pool->getOutput(0);
  }

  // addFullyConnected flattens only the last three dimensions, which of 1x512x1x4x4 leaves out the
  // channels.
  IShuffleLayer* flatten = network.addShuffle(*x);
  flatten->setReshapeDimensions(Dims4{0, 8192, 1, 1});
  x = flatten->getOutput(0);
  for (const int width : {kHidden, kHidden, kClasses}) {
    const Weights kernel = next(width * x->getDimensions().d[1]);
    IFullyConnectedLayer* dense = network.addFullyConnected(*x, width, kernel, next(width));
    x = width == kHidden ? relu(dense) : dense->getOutput(0);
  }
  x->setName("scores");
  network.markOutput(*x);
}

}  // namespace

int main(int count, char** words) {
  if (count != 3) return std::fputs("usage: c3d_nvinfer WEIGHTS CLIP\n", stderr), 2;
  Logger logger;
  Floats file(words[1]);
  const auto builder = owned(createInferBuilder(logger));
  const auto network = owned(builder->createNetworkV2(
      1U << static_cast<int>(NetworkDefinitionCreationFlag::kEXPLICIT_BATCH)));
  define(*network, file);
  const auto config = owned(builder->createBuilderConfig());
  const auto plan = owned(builder->buildSerializedNetwork(*network, *config));

  const auto runtime = owned(createInferRuntime(logger));
  const auto engine = owned(runtime->deserializeCudaEngine(plan->data(), plan->size()));
  const auto context = owned(engine->createExecutionContext());
  void* clip = nullptr;
  void* result = nullptr;
  cudaStream_t stream = nullptr;
  check(cudaMalloc(&clip, kClipValues * sizeof(float)));
  check(cudaMalloc(&result, kClasses * sizeof(float)));
  check(cudaStreamCreate(&stream));
  check(cudaMemcpy(clip, Floats(words[2]).take(kClipValues).data(), kClipValues * sizeof(float),
                   cudaMemcpyHostToDevice));

  context->setTensorAddress("clip", clip);
  context->setTensorAddress("scores", result);
  if (!context->enqueueV3(stream)) return 1;
  std::vector<float> scores(kClasses);
  check(cudaMemcpyAsync(scores.data(), result, kClasses * sizeof(float), cudaMemcpyDeviceToHost,
                        stream));
  check(cudaStreamSynchronize(stream));
  return print_scores(scores);
}
