#include "emulator/library/translation.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cctype>
#include <filesystem>
#include <regex>

#include "base/failure.h"
#include "base/file.h"
#include "emulator/library/board.h"

namespace emulator {
namespace {

// Static shared memory is all that a kernel has in .bss.
constexpr const char* kEntry = R"(
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];
extern "C" __global__ char* const emulated_shared[] = {__bss_start, _end};
template <class Parameter>
void call_with(void (*function)(Parameter), const void* parameter) {
  Parameter own;
  __builtin_memcpy(&own, parameter, sizeof own);
  function(own);
}
extern "C" __global__ void emulated_entry(const void* parameter) { call_with(kernel, parameter); }
)";

// From the parenthesis at `at`, which it moves past the matching one: ("text" : "=r"(a) : "r"(b) :
// "memory") becomes ("text", out(a), in(b)).
std::string asm_arguments(const std::string& source, size_t& at) {
  std::string call = "(";
  int section = 0;
  for (int depth = 1; ++at < source.size();) {
    const char c = source[at];
    if (c == '"') {
      const size_t end = source.find('"', at + 1);
      const std::string quoted = source.substr(at, end + 1 - at);
      call += section == 0   ? quoted
              : section == 1 ? ", emulator::out"
              : section == 2 ? ", emulator::in"
                             : "";
      at = end;
    } else if (depth == 1 && (c == ':' || c == ',')) {
      section += c == ':';
    } else {
      call += c;
      depth += (c == '(') - (c == ')');
      if (depth == 0) break;
    }
  }
  ++at;
  return call;
}

std::string translated(const std::string& source) {
  static const std::regex special(
      R"(\basm\s*(?:volatile\s*)?\(|extern __shared__ (?:__align__\(\w+\) )?([\w:]+) (\w+)\[\];)");
  std::string host;
  size_t at = 0;
  for (std::smatch found; std::regex_search(source.begin() + at, source.end(), found, special);) {
    host += found.prefix();
    at += found.position() + found.length();
    host += found[1].matched ? found.format("$1* const $2 = ($1*)emulator::dynamic_shared();")
                             : "emulator::ptx" + asm_arguments(source, --at);
  }
  return host + source.substr(at) + kEntry;
}

void compile(const std::string& source, const std::string& library) {
  Dl_info self = {};
  dladdr(&place, &self);
  // A GPU traps on a misaligned access, and so does this.
  const std::vector<std::string> words = {EMULATOR_COMPILER,
                                          "-std=c++17",
                                          "-O1",
                                          "-w",
                                          "-Wno-narrowing",
                                          "-fno-exceptions",
                                          "-fwrapv",
                                          "-fno-strict-aliasing",
                                          "-fvisibility=hidden",
                                          "-fsigned-char",
                                          "-fsanitize=alignment",
                                          "-fsanitize-undefined-trap-on-error",
                                          "-pipe",
                                          "-fPIC",
                                          "-shared",
                                          "-nostdlib",
                                          "-I",
                                          EMULATOR_SOURCES,
                                          source,
                                          self.dli_fname,
                                          "-o",
                                          library};
  std::vector<char*> arguments;
  for (const std::string& word : words) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  pid_t child = 0;
  int status = posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ);
  if (status != 0 || waitpid(child, &status, 0) != child || status != 0) {
    tare::fail("{} does not compile for the host", source);
  }
}

}  // namespace

Kernel load_kernel(const std::string& source) {
  static const std::string builtins = tare::read_file(EMULATOR_SOURCES "/builtins.cuh", 1 << 20);
  const std::string text =
      fmt::format("#define __CUDA_ARCH__ {}0\n{}{}", board()->sm, builtins, translated(source));
  const std::string stem = fmt::format("{}/{:x}", EMULATOR_CACHE, std::hash<std::string>()(text));
  if (!std::filesystem::exists(stem + ".so")) {
    std::filesystem::create_directories(EMULATOR_CACHE);
    const std::string part = fmt::format("{}.{}", stem, getpid());
    tare::write_file(stem + ".cpp", text);
    compile(stem + ".cpp", part);
    std::filesystem::rename(part, stem + ".so");
  }
  void* library = dlopen((stem + ".so").c_str(), RTLD_NOW);
  if (library == nullptr) tare::fail("{}", dlerror());
  const auto* shared = static_cast<std::byte* const*>(dlsym(library, "emulated_shared"));
  return {reinterpret_cast<void (*)(const void*)>(dlsym(library, "emulated_entry")),
          {shared[0], shared[1]}};
}

}  // namespace emulator
