// Defines a 512x512 UNet through the API and builds it twice: as fast as it goes, and within a
// budget. Each engine is run, and its ledger is printed beside what the system measures.
#include <sys/wait.h>
#include <tare/tare.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>

namespace {

using tare::Ledger;
using tare::Tensor;

constexpr int64_t kSide = 512;
constexpr int64_t kMiB = 1 << 20;

template <class T>
T checked(tare::Result<T> result) {
  if (!result) {
    std::fprintf(stderr, "%s\n", result.error().message.c_str());
    std::exit(1);
  }
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

// Four levels, 32 to 512 channels.
class UNet {
 public:
  UNet() {
    Tensor x = network_.input("image", {1, 3, kSide, kSide});
    std::vector<Tensor> skips;
    for (const int64_t channels : {32, 64, 128, 256}) {
      skips.push_back(block(x, channels));
      x = max_pool(skips.back(), {2, 2});
    }
    x = block(x, 512);
    for (const int64_t channels : {256, 128, 64, 32}) {
      const Tensor up = conv_transpose(x, seeded({2 * channels, channels, 2, 2}, 2 * channels), {},
                                       {.stride = {2}});
      x = block(tare::concat({up, skips.back()}, 1), channels);
      skips.pop_back();
    }
    network_.output("mask", convolve(x, 2, 1));
  }

  const tare::Network& network() const { return network_; }

 private:
  // Scaled so that values neither grow nor fade from layer to layer.
  Tensor seeded(const tare::Dims& dims, int64_t inputs_per_sum) {
    size_t count = 1;
    for (const int64_t extent : dims) count *= extent;
    const float bound = std::sqrt(6.0F / static_cast<float>(inputs_per_sum));
    std::uniform_real_distribution<float> uniform(-bound, bound);
    std::vector<float> values(count);
    std::generate(values.begin(), values.end(), [&] { return uniform(random_); });
    return network_.constant(dims, values);
  }

  Tensor convolve(const Tensor& x, int64_t channels, int64_t size) {
    const int64_t inputs = x ? x.dims()[1] : 1;
    const Tensor weights = seeded({channels, inputs, size, size}, inputs * size * size);
    return conv(x, weights, seeded({channels}, 600), {.padding = {size / 2}});
  }

  Tensor block(const Tensor& x, int64_t channels) {
    return relu(convolve(relu(convolve(x, channels, 3)), channels, 3));
  }

  tare::Network network_{"unet"};
  std::mt19937 random_{1};
};

// In half precision for the GPU if there is one, and otherwise for the CPU.
void build_unet(const std::string& path, std::optional<int64_t> budget) {
  const UNet unet;
  tare::Result<Ledger> built =
      build(unet.network(), path,
            {.target = "cuda", .precision = tare::DataType::kFloat16, .budget = budget});
  if (!built && built.error().code == tare::ErrorCode::kUnavailable) {
    if (!budget) std::printf("Using the CPU: %s\n", built.error().message.c_str());
    built = build(unet.network(), path, {.target = "cpu", .budget = budget});
  }
  checked(std::move(built));
}

int64_t host_peak() {
  std::ifstream status("/proc/self/status");
  int64_t kib = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kib;
  }
  return kib * 1024;
}

// 0 if the driver does not list this process, as on a Jetson.
int64_t device_use() {
  std::FILE* list = popen(
      "nvidia-smi --query-compute-apps=pid,used_memory --format=csv,noheader,nounits 2>/dev/null",
      "r");
  if (list == nullptr) return 0;
  long ours = 0;
  for (long pid = 0, mib = 0; std::fscanf(list, "%ld, %ld", &pid, &mib) == 2;) {
    if (pid == getpid()) ours = mib;
  }
  pclose(list);
  return ours * kMiB;
}

void compare(const char* memory, int64_t predicted, int64_t measured, const char* instrument) {
  if (predicted == 0 || measured == 0) return;
  std::printf("%-8s predicted %6.1f MiB, measured %6.1f MiB (%s)\n", memory,
              static_cast<double>(predicted) / kMiB, static_cast<double>(measured) / kMiB,
              instrument);
}

// A row at a time here and below, as a whole image would be memory outside the ledger.
void write_image(tare::Context& context) {
  std::vector<float> row(kSide);
  for (int64_t y = 0; y < 3 * kSide; ++y) {
    for (int64_t x = 0; x < kSide; ++x) row[x] = std::sin(static_cast<float>(x * y) / 5000);
    checked(context.write("image", std::as_bytes(std::span(row)), y * kSide * 4));
  }
}

double mean_magnitude(tare::Context& context) {
  std::vector<float> row(kSide);
  double sum = 0;
  for (int64_t y = 0; y < 2 * kSide; ++y) {
    checked(context.read("mask", std::as_writable_bytes(std::span(row)), y * kSide * 4));
    for (const float value : row) sum += std::abs(value);
  }
  return sum / (2 * kSide * kSide);
}

void run_unet(const std::string& path) {
  const tare::Engine engine = checked(tare::Engine::load(path, {.exclusive = true}));
  tare::Context context = checked(engine.create_context());
  write_image(context);
  const bool on_gpu = engine.device() == tare::Device::kCuda;
  double best = 1e9;
  for (int i = 0; i < (on_gpu ? 100 : 3); ++i) {
    const auto start = std::chrono::steady_clock::now();
    checked(context.run());
    const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
    best = std::min(best, took.count());
  }
  std::printf("Ran in %.2f ms; the output's mean magnitude is %.4f.\n", best,
              mean_magnitude(context));

  const Ledger ledger = checked(tare::read_ledger(path));
  compare("Host:", ledger.total(Ledger::Memory::kHost), host_peak(), "the kernel's VmHWM");
  if (on_gpu) compare("Device:", ledger.total(Ledger::Memory::kDevice), device_use(), "nvidia-smi");
}

// A process's peak never falls, so each thing that is measured needs a process of its own.
template <class Work>
bool in_new_process(Work work) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    work();
    std::exit(0);
  }
  int status = 1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

bool demonstrate(const std::string& path, std::optional<int64_t> budget) {
  if (!in_new_process([&] { build_unet(path, budget); })) return false;
  const Ledger ledger = checked(tare::read_ledger(path));
  std::printf("\nThe ledger for %s, before anything has run:\n\n%s\n", ledger.target.c_str(),
              ledger.text().c_str());
  return in_new_process([&] { run_unet(path); });
}

// Half of all that the engine adds to the platform's own memory.
int64_t tight_budget(const Ledger& ledger) {
  const auto memory = ledger.bounds_device ? Ledger::Memory::kDevice : Ledger::Memory::kHost;
  const int64_t own = ledger.total(memory) - ledger.total(memory, Ledger::Part::kPlatform);
  return (ledger.peak() - own / 2) / kMiB * kMiB;
}

}  // namespace

int main() {
  std::string engine = std::filesystem::temp_directory_path() / "tare-demo-XXXXXX";
  close(mkstemp(engine.data()));

  std::printf(
      "A 512x512 UNet. Its weights are seeded, not trained, so its output means nothing.\n");
  std::printf("\n=== With no budget\n");
  bool done = demonstrate(engine, {});
  if (done) {
    const int64_t budget = tight_budget(checked(tare::read_ledger(engine)));
    std::printf("\n=== With a budget of %ld MiB\n", static_cast<long>(budget / kMiB));
    done = demonstrate(engine, budget);
  }
  unlink(engine.c_str());
  return done ? 0 : 1;
}
