#include "cuda/compile/nvrtc.h"

#include <dlfcn.h>
#include <glob.h>
#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <memory>

#include "base/failure.h"

namespace tare::cuda {
namespace {

constexpr int kFirstWithCubins = 11010;

// The first release that compiles for a GPU.
int oldest_for(int sm) {
  if (sm >= 103 && sm != 120) return sm == 110 ? 13000 : 12090;
  if (sm >= 100) return 12080;
  if (sm >= 90) return 12000;
  if (sm >= 89) return 11080;
  if (sm >= 87) return 11040;
  return sm >= 80 ? kFirstWithCubins : 10020;
}

std::string install_command(const Target& target) {
  const int driver = target.gpu.cuda_version;
  if (driver != 0 && driver < 11000) return "conda install -c conda-forge cudatoolkit=10.2";
  if (driver != 0 && driver < 12000) return "pip install nvidia-cuda-nvrtc-cu11";
  return oldest_for(target.gpu.sm) >= 13000 ? "pip install nvidia-cuda-nvrtc"
                                            : "pip install nvidia-cuda-nvrtc-cu12";
}

// In descending order, which puts newer versions first.
std::vector<std::string> matches(const std::string& pattern) {
  glob_t found = {};
  glob(pattern.c_str(), 0, nullptr, &found);
  std::vector<std::string> paths;
  for (size_t i = found.gl_pathc; i-- > 0;) paths.emplace_back(found.gl_pathv[i]);
  globfree(&found);
  return paths;
}

// The system's search path first, then where toolkits, conda and pip put it.
std::vector<std::string> usual_places() {
  std::vector<std::string> places = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2",
                                     "libnvrtc.so.10.2"};
  std::vector<std::string> prefixes;
  for (const char* name : {"CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const char* value = std::getenv(name)) prefixes.emplace_back(value);
  }
  if (const char* home = std::getenv("HOME")) prefixes.push_back(std::string(home) + "/.local");
  prefixes.insert(prefixes.end(), {"/usr/local/cuda*", "/usr/local"});
  // The program's own prefix, which for a wheel's is its environment; and, for one in a checkout's
  // build/PRESET/bin, where scripts/install puts it.
  std::error_code no_proc;
  const auto own =
      std::filesystem::read_symlink("/proc/self/exe", no_proc).parent_path().parent_path();
  if (!no_proc) prefixes.insert(prefixes.end(), {own, own.parent_path() / "venv"});
  for (const std::string& prefix : prefixes) {
    for (const char* folder : {"lib*", "lib/python3*/*-packages/nvidia/cu*/lib"}) {
      for (std::string& path : matches(fmt::format("{}/{}/libnvrtc.so.*", prefix, folder))) {
        places.push_back(std::move(path));
      }
    }
  }
  return places;
}

// 0 if the library is not NVRTC.
int version_of(const Library& library) {
  auto* ask = library.find<int(int*, int*)>("nvrtcVersion");
  int major = 0;
  int minor = 0;
  return ask != nullptr && ask(&major, &minor) == 0 ? 1000 * major + 10 * minor : 0;
}

std::string path_of(const Library& library) {
  Dl_info info = {};
  dladdr(library.find("nvrtcVersion"), &info);
  return info.dli_fname;
}

// A desktop's NVRTC 10.2 refuses a Jetson's architecture, so PTX is made for the card just below
// and then relabelled. The label matters: the Nano has fp16 arithmetic, which that card lacks.
int card_below(int sm) { return sm == 53 ? 52 : sm == 62 || sm == 72 ? sm - 2 : sm; }

std::string architecture(int version, int sm) {
  if (version < kFirstWithCubins) return fmt::format("compute_{}", card_below(sm));
  return fmt::format("sm_{}{}", sm, sm == 90 ? "a" : "");
}

std::string relabelled(std::string ptx, int sm) {
  const std::string label = fmt::format(".target sm_{}", card_below(sm));
  const size_t at = ptx.find(label);
  ensure(at != std::string::npos, "PTX names its target");
  return ptx.replace(at, label.size(), fmt::format(".target sm_{}", sm));
}

// NVRTC opens its companion by name alone, which outside the search path works only if it is loaded
// already. The oldest versions leave the version out of that name, so that even this does not help.
void load_companion(const Library& library, int version) {
  const std::string path = path_of(library);
  const std::string folder = path.substr(0, path.rfind('/'));
  const Library own(fmt::format("{}/libnvrtc-builtins.so.{}", folder, version_text(version)));
  if (version < kFirstWithCubins && own && !own.is(Library("libnvrtc-builtins.so"))) {
    fail(ErrorCode::kUnavailable,
         "NVRTC {} cannot find its own libnvrtc-builtins.so. Run tare with LD_LIBRARY_PATH={}",
         version_text(version), folder);
  }
}

}  // namespace

std::string why_unsuitable(int version, const Target& target) {
  const Gpu& gpu = target.gpu;
  if (version < oldest_for(gpu.sm) || (version >= 13000 && gpu.sm < 75)) {
    return fmt::format("it does not compile for sm_{}", gpu.sm);
  }
  // A cubin loads on any driver of its major version or later; PTX needs one at least as new.
  const int needs = version >= kFirstWithCubins ? version / 1000 * 1000 : version;
  if (gpu.cuda_version != 0 && gpu.cuda_version < needs) {
    return fmt::format("the target's driver (CUDA {}) could not load its output",
                       version_text(gpu.cuda_version));
  }
  return {};
}

Nvrtc Nvrtc::open(const std::string& path, const Target& target) {
  std::string refusal = "NVRTC, which compiles GPU kernels, was not found";
  for (const std::string& place : path.empty() ? usual_places() : std::vector{path}) {
    const Library library(place);
    const int version = version_of(library);
    if (version == 0) {
      if (path.empty()) continue;
      refusal = library ? fmt::format("--nvrtc {}: this library is not NVRTC", path)
                        : fmt::format("--nvrtc: {}", library.error());
      break;
    }
    const std::string reason = why_unsuitable(version, target);
    if (reason.empty()) {
      load_companion(library, version);
      return {library, version, target.gpu};
    }
    refusal = fmt::format("NVRTC {} ({}) cannot build for {}: {}", version_text(version),
                          path_of(library), target.name, reason);
  }
  fail(ErrorCode::kUnavailable,
       "{}. Install it with `{}`; if it is then not found, give the path of its libnvrtc.so with "
       "--nvrtc",
       refusal, install_command(target));
}

Nvrtc::Nvrtc(const Library& library, int version, const Gpu& gpu)
    : library_(library), version_(version), sm_(gpu.sm) {
  options_ = {"--gpu-architecture=" + architecture(version, gpu.sm),
              version >= 11000 ? "--std=c++17" : "--std=c++14"};
  if (version >= 12000) options_.emplace_back("--ptxas-options=-v");
  if (version >= 12090) options_.emplace_back("--no-cache");  // its own cache starts the driver

  // NVRTC does not tell its patch level, but the library's size does.
  struct stat status = {};
  stat(path_of(library).c_str(), &status);
  identity_ = fmt::format("{} {} {}", version, status.st_size, sm_);
  for (const std::string& option : options_) identity_ += " " + option;
}

Nvrtc::Result Nvrtc::compile(const std::string& source) const {
  const auto call = [&](const std::string& name, auto... arguments) {
    auto* function = library_.find<int(decltype(arguments)...)>(("nvrtc" + name).c_str());
    ensure(function != nullptr, "NVRTC has all of its functions");
    return function(arguments...);
  };
  void* program = nullptr;
  if (call("CreateProgram", &program, source.c_str(), "kernel.cu", 0, nullptr, nullptr) != 0) {
    fail(ErrorCode::kSystem, "NVRTC could not start");
  }
  const auto destroy = [&](void* made) { call("DestroyProgram", &made); };
  const std::unique_ptr<void, decltype(destroy)> owner(program, destroy);
  const auto fetch = [&](const std::string& what, bool is_text) {
    size_t size = 0;
    call("Get" + what + "Size", program, &size);
    std::string bytes(size, '\0');
    call("Get" + what, program, bytes.data());
    if (is_text && size > 0) bytes.pop_back();
    return bytes;
  };

  std::vector<const char*> options;
  options.reserve(options_.size());
  for (const std::string& option : options_) options.push_back(option.c_str());
  const int status =
      call("CompileProgram", program, static_cast<int>(options.size()), options.data());
  std::string log = fetch("ProgramLog", true);
  if (status != 0) {
    fail(ErrorCode::kInternal, "NVRTC {} could not compile a kernel (error {}):\n{}",
         version_text(version_), status, log.substr(0, 4000));
  }
  if (version_ >= kFirstWithCubins) return {{false, fetch("CUBIN", false)}, std::move(log)};
  return {{true, relabelled(fetch("PTX", true), sm_)}, std::move(log)};
}

}  // namespace tare::cuda
