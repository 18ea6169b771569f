// fuzz --target=NAME [libFuzzer's flags and folders]
#include <cstdlib>
#include <fstream>
#include <map>
#include <span>

#include "base/failure.h"
#include "fuzz/targets.h"
#include "support/files.h"

namespace tare::fuzz {
namespace {

using Function = void (*)(std::string_view);

Function chosen = nullptr;

Function choose(std::span<char*> arguments) {
  const std::map<std::string, Function> all = {
      {"config", config}, {"darknet", darknet}, {"engine", engine},   {"labels", labels},
      {"log", log},       {"onnx", onnx},       {"picture", picture}, {"target", target},
      {"tensor", tensor}, {"tuning", tuning}};
  std::string names;
  for (const auto& [name, function] : all) {
    for (const char* argument : arguments) {
      if (argument == "--target=" + name) return function;
    }
    names += " " + name;
  }
  fmt::print(stderr, "give --target=NAME, one of:{}\n", names);
  std::exit(2);
}

}  // namespace

std::string stored(std::string_view name, std::string_view content) {
  static const test::TempFolder folder;
  std::ofstream(folder / name, std::ios::binary) << content;
  return folder / name;
}

}  // namespace tare::fuzz

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter): libFuzzer's own
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  tare::fuzz::chosen = tare::fuzz::choose(std::span(*arguments, *count));
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const tare::Status status = tare::guarded([&] {
    tare::fuzz::chosen({reinterpret_cast<const char*>(data), size});
  });
  if (status || status.error().code != tare::ErrorCode::kInternal) return 0;
  fmt::print(stderr, "{}\n", status.error().message);
  std::abort();
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
