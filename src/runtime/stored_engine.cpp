#include "tare/stored_engine.h"

#include <cstdlib>

#include "base/failure.h"
#include "base/units.h"
#include "engine/accounting.h"
#include "runtime/loaded.h"
#include "tare/tensorrt_marks.h"

namespace tare {

struct StoredEngine::Impl : EngineFile {
  explicit Impl(std::shared_ptr<const File> file)
      : EngineFile(open_engine(std::move(file), Purpose::kRun)) {}
};

StoredEngine::StoredEngine(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

Result<StoredEngine> StoredEngine::open(const std::string& path) {
  return guarded(
      [&] { return StoredEngine(std::make_shared<Impl>(std::make_shared<File>(path))); });
}

Result<StoredEngine> StoredEngine::open(std::span<const std::byte> bytes) {
  return guarded([&] {
    return StoredEngine(std::make_shared<Impl>(std::make_shared<File>("the engine", bytes)));
  });
}

const std::string& StoredEngine::name() const { return impl_->program.name; }
Device StoredEngine::device() const { return impl_->program.target.device; }
int StoredEngine::threads() const { return impl_->program.threads; }
int StoredEngine::descriptor() const { return impl_->file->descriptor(); }

std::vector<Port> StoredEngine::inputs() const {
  return describe(impl_->program, impl_->program.inputs);
}

std::vector<Port> StoredEngine::outputs() const {
  return describe(impl_->program, impl_->program.outputs);
}

std::vector<int> StoredEngine::counted_axes() const {
  std::vector<int> axes;
  for (const Program::Port& port : impl_->program.outputs) {
    int first = port.count < 0 ? -1 : port.counted_axis;
    for (int axis = static_cast<int>(port.shape.size()); axis-- > 0;) {
      if (port.shape[axis].depends_on_data()) first = axis;
    }
    axes.push_back(first);
  }
  return axes;
}

std::vector<std::vector<StoredEngine::Shapes>> StoredEngine::profiles() const {
  std::vector<Shapes> whole;
  for (const Port& port : inputs()) {
    Dims usual;
    for (const Dim& extent : impl_->program.inputs[whole.size()].shape)
      usual.push_back(extent.at_usual());
    whole.push_back({port.min, usual, port.max});
  }
  std::vector<std::vector<Shapes>> all;
  for (const auto& [key, text] : impl_->program.metadata) {
    if (!key.starts_with(kProfileKey)) continue;
    char* next = const_cast<char*>(text.c_str());
    for (Shapes& input : all.emplace_back(whole)) {
      for (Dims* dims : {&input.min, &input.usual, &input.max}) {
        for (int64_t& extent : *dims) extent = std::strtoll(next, &next, 10);
      }
    }
  }
  if (all.empty()) all.push_back(whole);
  return all;
}

Ledger StoredEngine::ledger(bool in_applications_context) const {
  return make_ledger(impl_->program, impl_->program.target.platform, !in_applications_context);
}

Status StoredEngine::save(const std::string& path) const {
  return guarded([&] {
    NewFile copy(path);
    const File& file = *impl_->file;
    std::vector<std::byte> buffer(kMiB);
    while (copy.size() < file.size()) {
      const std::span piece(buffer.data(), std::min(kMiB, file.size() - copy.size()));
      file.read(copy.size(), piece);
      copy.write(piece);
    }
    copy.commit();
  });
}

Result<Engine> StoredEngine::load(const LoadOptions& options) const {
  return guarded([&] { return Engine::Impl::load(impl_->file, options); });
}

Result<int64_t> size_from_text(std::string_view text) {
  return guarded([&] { return parse_size(text); });
}

std::string size_to_text(int64_t bytes) { return size_text(bytes); }

}  // namespace tare
