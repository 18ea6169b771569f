// The registry, and plugins at run time.
#include "nvinfer/running/plugins.h"

#include <algorithm>
#include <mutex>

#include "NvInferPlugin.h"

namespace nvinfer1::detail {
namespace {

class Registry final : public IPluginRegistry {
 public:
  bool registerCreator(IPluginCreator& creator, const char* space) override {
    const std::lock_guard lock(mutex_);
    const std::string type =
        custom_type(creator.getPluginName(), creator.getPluginVersion(), space);
    IPluginCreator*& known = by_type_[type];
    if (known != nullptr && (!is_built_in(*known) || is_built_in(creator))) return false;
    std::erase(all_, std::exchange(known, &creator));  // a program's own replaces one of tare's
    creator.setPluginNamespace(space != nullptr ? space : "");
    all_.push_back(&creator);
    return true;
  }

  bool deregisterCreator(const IPluginCreator& creator) override {
    const std::lock_guard lock(mutex_);
    std::erase_if(by_type_, [&](const auto& known) { return known.second == &creator; });
    return std::erase(all_, &creator) > 0;
  }

  IPluginCreator* getPluginCreator(const char* name, const char* version,
                                   const char* space) override {
    const std::lock_guard lock(mutex_);
    const auto found = by_type_.find(custom_type(name, version, space));
    return found != by_type_.end() ? found->second : nullptr;
  }

  IPluginCreator* const* getPluginCreatorList(int32_t* count) const override {
    const std::lock_guard lock(mutex_);
    *count = static_cast<int32_t>(all_.size());
    return all_.data();
  }

  std::map<std::string, IPluginCreator*> by_type() const {
    const std::lock_guard lock(mutex_);
    return by_type_;
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::string, IPluginCreator*> by_type_;
  std::vector<IPluginCreator*> all_;
};

// Never destroyed, as creators leave it while the process ends.
Registry& registry() {
  static auto* const only = [] {
    auto* made = new Registry;
    add_built_in_plugins(*made, "");
    return made;
  }();
  return *only;
}

class RunningPlugin final : public tare::CustomLayer {
 public:
  RunningPlugin(IPluginCreator& creator, std::string_view state) {
    // Plugins read numbers from it in place.
    const std::vector<char> aligned(state.begin(), state.end());
    plugin_.reset(
        creator.deserializePlugin(creator.getPluginName(), aligned.data(), aligned.size()));
    if (!plugin_) fail("its creator's deserializePlugin() gave null");
    if (const int status = plugin_->initialize(); status != 0)
      fail("its initialize() gave {}", status);
    if (extended()) extended()->attachToContext(nullptr, nullptr, nullptr);
  }

  ~RunningPlugin() override {
    if (extended()) extended()->detachFromContext();
    plugin_->terminate();
  }

  tare::Status run(const Arguments& arguments) override {
    addresses_.clear();
    for (const auto& tensors : {arguments.inputs, arguments.outputs}) {
      for (const Tensor& tensor : tensors) addresses_.push_back(tensor.data);
    }
    const int status =
        plugin_->getKind() == PluginKind::kDynamicExt
            ? enqueue_dynamic(arguments)
            : plugin_->enqueue(static_cast<int32_t>(arguments.outputs[0].dims[0]),
                               addresses_.data(), &addresses_[arguments.inputs.size()],
                               arguments.scratch.data(), arguments.stream);
    if (status == 0) return {};
    return tare::Error{tare::ErrorCode::kSystem,
                       fmt::format("the plugin's enqueue() gave {}", status)};
  }

 private:
  IPluginV2Ext* extended() const {
    return plugin_->getKind() == PluginKind::kV2 ? nullptr
                                                 : static_cast<IPluginV2Ext*>(plugin_.get());
  }

  // It is configured before its first run, and whenever its shapes have changed.
  int enqueue_dynamic(const Arguments& arguments) {
    auto& plugin = static_cast<IPluginV2DynamicExt&>(*plugin_);
    const auto inputs = static_cast<int32_t>(arguments.inputs.size());
    const auto outputs = static_cast<int32_t>(arguments.outputs.size());
    described_.resize(inputs + outputs);
    configured_.resize(inputs + outputs);
    bool changed = false;
    for (int32_t i = 0; i < inputs + outputs; ++i) {
      const Tensor& tensor = i < inputs ? arguments.inputs[i] : arguments.outputs[i - inputs];
      const PluginTensorDesc now = describe(tensor.type, tensor.dims);
      changed = changed || described_[i].scale == 0 ||
                !std::equal(now.dims.d, now.dims.d + Dims::MAX_DIMS, described_[i].dims.d);
      described_[i] = now;
      configured_[i] = {now, now.dims, now.dims, now.dims};
    }
    if (changed) {
      given_.assign(plugin, described_);
      given_ranges_.assign(plugin, configured_);
      plugin.configurePlugin(given_ranges_.from(0), inputs, given_ranges_.from(inputs), outputs);
    }
    return plugin.enqueue(given_.from(0), given_.from(inputs), addresses_.data(),
                          &addresses_[inputs], arguments.scratch.data(), arguments.stream);
  }

  OwnedPlugin plugin_;
  // Of the inputs and then the outputs.
  std::vector<void*> addresses_;
  std::vector<PluginTensorDesc> described_;
  std::vector<DynamicPluginTensorDesc> configured_;
  AsCompiled<PluginTensorDesc> given_;
  AsCompiled<DynamicPluginTensorDesc> given_ranges_;
};

}  // namespace

IPluginRegistry& plugin_registry() noexcept { return registry(); }

bool register_built_in_plugins(const char* space) noexcept {
  return !failure_of([&] { add_built_in_plugins(registry(), space); });
}

std::string custom_type(const char* name, const char* version, const char* space) {
  return fmt::format("{}{}{} v{}", text_of(space),
                     text_of(space).empty() ? "" : "::", text_of(name), text_of(version));
}

tare::CustomLayers registered_plugins() {
  tare::CustomLayers makers;
  for (const auto& [type, creator] : registry().by_type()) {
    makers[type] = [creator = creator](
                       std::string_view state,
                       tare::Device) -> tare::Result<std::unique_ptr<tare::CustomLayer>> {
      std::unique_ptr<tare::CustomLayer> layer;
      const auto error =
          failure_of([&] { layer = std::make_unique<RunningPlugin>(*creator, state); });
      if (error) return *error;
      return layer;
    };
  }
  return makers;
}

}  // namespace nvinfer1::detail
