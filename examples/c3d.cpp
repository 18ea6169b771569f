// C3D, layer by layer, on this machine's GPU or CPU: c3d WEIGHTS CLIP [TARGET]
// c3d_nvinfer.cpp is the same network through TensorRT's API.
#include "c3d_files.h"
#include "tare/tare.h"

template <class T>
T checked(tare::Result<T> result) {
  if (!result) {
    std::fprintf(stderr, "%s\n", result.error().message.c_str());
    std::exit(1);
  }
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

int main(int count, char** words) {
  if (count < 3) return std::fputs("usage: c3d WEIGHTS CLIP [TARGET]\n", stderr), 2;
  Floats file(words[1]);
  tare::Network network("c3d");
  const auto next = [&](const tare::Dims& dims) {
    size_t size = 1;
    for (const int64_t extent : dims) size *= extent;
    return network.borrow(dims, tare::DataType::kFloat32, as_bytes(std::span(file.take(size))));
  };

  tare::Tensor x = network.input("clip", {1, 3, 16, 112, 112});
  for (int stage = 0; stage < 5; ++stage) {
    const auto [convolutions, width] = kStages[stage];
    for (int i = 0; i < convolutions; ++i) {
      const tare::Tensor kernel = next({width, x.dims()[1], 3, 3, 3});
      x = relu(conv(x, kernel, next({width}), {.padding = {1}}));
    }
    x = max_pool(x, {stage == 0 ? 1 : 2, 2, 2}, {.padding = {0, stage / 4, stage / 4}});
  }
  x = reshape(x, {0, -1});
  for (const int width : {kHidden, kHidden, kClasses}) {
    const tare::Tensor kernel = next({width, x.dims()[1]});
    x = linear(x, kernel, next({width}));
    if (width == kHidden) x = relu(x);
  }
  network.output("scores", x);
  checked(build(network, "c3d.tare", {.target = count > 3 ? words[3] : ""}));

  tare::Context context = checked(checked(tare::Engine::load("c3d.tare")).create_context());
  std::vector<float> scores(kClasses);
  checked(context.write("clip", as_bytes(std::span(Floats(words[2]).take(kClipValues)))));
  checked(context.run());
  checked(context.read("scores", as_writable_bytes(std::span(scores))));
  return print_scores(scores);
}
