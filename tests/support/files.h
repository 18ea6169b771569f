// Where tests keep and find files.
#pragma once

#include <string>
#include <string_view>

namespace tare::test {

// A new folder, removed with all that is in it.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }

 private:
  std::string path_;
};

// A public test file under ../shared, such as "data/onnx/mnist-8.onnx". Empty if it is not there,
// and the test should then skip.
std::string shared_file(std::string_view relative);

}  // namespace tare::test
