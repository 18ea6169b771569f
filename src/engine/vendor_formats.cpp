// Files that people bring in place of a model, and that only their vendor's software can read.
#include <algorithm>
#include <cctype>

#include "base/failure.h"
#include "engine/engine_file.h"

namespace tare {

void refuse_vendor_format(const File& file) {
  std::string start(std::min<int64_t>(file.size(), 4), '\0');
  file.read(0, std::as_writable_bytes(std::span(start)));
  std::string name = file.path();
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));

  // Some tools put their own header before the engine, so the name counts too.
  if (start == "ptrt" || start == "ftrt" || name.ends_with(".engine") || name.ends_with(".plan") ||
      name.ends_with(".trt")) {
    fail(ErrorCode::kUnsupported,
         "{} is a TensorRT engine, which only the TensorRT that built it can read. Bring the ONNX "
         "file that it was built from, and run `tare build MODEL.onnx`.",
         file.path());
  }
  if (name.ends_with(".etlt") || name.ends_with(".tlt")) {
    fail(ErrorCode::kUnsupported,
         "{} is an encrypted TAO model. Bring the ONNX file, which TAO 5 and later export, and run "
         "`tare build MODEL.onnx`.",
         file.path());
  }
}

}  // namespace tare
