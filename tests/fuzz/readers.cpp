// Tensors, pictures and text files.
#include "base/failure.h"
#include "builder/targets.h"
#include "cuda/tune/timings.h"
#include "fuzz/targets.h"
#include "io/pictures/image.h"
#include "io/tensors/tensor_file.h"
#include "report/engine/diff.h"
#include "report/subject.h"
#include "vision/decode/labels.h"

namespace tare::fuzz {

// A .npy is known by its content, and anything else is then read as a .pb.
void tensor(std::string_view input) {
  const TensorFile file(stored("tensor.pb", input));
  const int64_t size = std::ssize(file.read().bytes());
  int64_t taken = 0;
  file.read(file.type(), [&](int64_t offset, std::span<const std::byte> bytes) {
    ensure(offset >= 0 && offset + std::ssize(bytes) <= size, "a piece lies within its tensor");
    taken += std::ssize(bytes);
  });
  ensure(taken == size, "the pieces make up the tensor");
  file.read(is_float(file.type()) ? DataType::kFloat16 : DataType::kInt8, [](auto, auto) {});
}

void picture(std::string_view input) {
  const Image image(stored("picture", input));
  if (int64_t{image.width()} * image.height() > 1 << 16) return;
  int rows = 0;
  image.read(7, 5, [&](int y, std::span<const DeepPixel> row) {
    ensure(y >= 0 && y < 5 && row.size() == 7, "a row lies within its picture");
    ++rows;
  });
  ensure(rows == 5, "every row is given");
}

void labels(std::string_view input) {
  ensure(!vision::LabelFile(stored("labels.txt", input)).names(0).empty(), "there is a label");
}

void log(std::string_view input) {
  const std::string path = stored("log.txt", input);
  if (const auto subject = report::read_foreign(path)) {
    const report::Report page = subject->explain({.steps = true});
    to_text(page);
    to_html(page);
    const report::Inventory inventory = subject->inventory();
    to_text(report::diff("a", inventory, "b", inventory, true).report);
  }
  report::read_profile(path);
}

void tuning(std::string_view input) {
  const std::string path = stored("times.json", input);
  const Target gpu = find_target("h100", 0);
  cuda::Timings(path, gpu).save();
  ensure(static_cast<bool>(guarded([&] { cuda::Timings(path, gpu); })), "what was saved reads");
}

void target(std::string_view input) {
  const std::string text = target_json(read_target(stored("target.json", input))).dump();
  const auto again = guarded([&] { return target_json(read_target(stored("target.json", text))); });
  ensure(again && again->dump() == text, "what was written reads the same");
}

}  // namespace tare::fuzz
