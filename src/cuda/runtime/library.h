// NVIDIA's libraries are opened at run time, so that one binary serves machines without them.
#pragma once

#include <string>

namespace tare::cuda {

// A shared library. It stays loaded until the process ends, as these start threads of their own.
class Library {
 public:
  explicit Library(const std::string& path);

  explicit operator bool() const { return handle_ != nullptr; }
  const std::string& error() const { return error_; }  // why it could not be opened

  bool is(const Library& other) const { return handle_ == other.handle_; }

  // Null if the library has no such function.
  void* find(const char* name) const;
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(find(name));
  }

 private:
  void* handle_;
  std::string error_;
};

// "12.2" for 12020.
std::string version_text(int cuda_version);

}  // namespace tare::cuda
