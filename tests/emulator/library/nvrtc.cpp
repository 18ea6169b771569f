// An NVRTC whose "cubin" is the source, which the emulated driver compiles when it is loaded.
#include <cstring>
#include <string>

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-identifier-naming): NVRTC's own
extern "C" {

// The one release that knows all of the emulated GPUs.
int nvrtcVersion(int* major, int* minor) {
  *major = 11;
  *minor = 8;
  return 0;
}
int nvrtcCreateProgram(std::string** program, const char* source) {
  *program = new std::string("#define __CUDACC_VER_MAJOR__ 11\n" + std::string(source));
  return 0;
}
int nvrtcDestroyProgram(std::string** program) {
  delete *program;
  return 0;
}
int nvrtcCompileProgram() { return 0; }
int nvrtcGetProgramLogSize(const std::string*, size_t* size) { return static_cast<int>(*size = 0); }
int nvrtcGetProgramLog() { return 0; }
int nvrtcGetCUBINSize(const std::string* program, size_t* size) {
  *size = program->size();
  return 0;
}
int nvrtcGetCUBIN(const std::string* program, char* to) {
  std::memcpy(to, program->data(), program->size());
  return 0;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
#pragma GCC visibility pop
