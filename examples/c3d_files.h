// What the two C3D examples share: the network's widths, and files of bare float32 values.
// WEIGHTS has each layer's weight and then its bias, in the order of PyTorch's state_dict().
#pragma once

#include <cstdio>
#include <cstdlib>
#include <vector>

struct Stage {
  int convolutions;
  int width;
};
constexpr Stage kStages[] = {{1, 64}, {1, 128}, {2, 256}, {2, 512}, {2, 512}};
constexpr int kHidden = 4096;
constexpr int kClasses = 101;
constexpr int kClipValues = 3 * 16 * 112 * 112;

class Floats {
 public:
  explicit Floats(const char* path) : path_(path) {}

  // The next `count` values, which stay where they are.
  const std::vector<float>& take(size_t count) {
    taken_.emplace_back(count);
    std::FILE* file = std::fopen(path_, "rb");
    if (file == nullptr || std::fseek(file, offset_, SEEK_SET) != 0 ||
        std::fread(taken_.back().data(), sizeof(float), count, file) != count) {
      std::fprintf(stderr, "%s is missing or too short\n", path_);
      std::exit(1);
    }
    offset_ = std::ftell(file);
    std::fclose(file);
    return taken_.back();
  }

 private:
  const char* path_;
  long offset_ = 0;
  std::vector<std::vector<float>> taken_;
};

inline int print_scores(const std::vector<float>& scores) {
  for (const float score : scores) std::printf("%.9g\n", score);
  return 0;
}
