#include "engine/custom_step.h"

#include "base/failure.h"
#include "engine/views.h"

namespace tare {

void check_custom_layers(const Program& program, const CustomLayers& layers) {
  for (const Step& step : program.steps) {
    const auto* call = std::get_if<CustomCall>(&step.call);
    if (call == nullptr || (layers.contains(call->type) && layers.at(call->type))) continue;
    fail(ErrorCode::kUnavailable,
         "layer '{}' is a custom layer or plugin of the type '{}'. Load the engine from a program "
         "that has its code, and supplies it in LoadOptions::custom_layers or the plugin registry.",
         step.name, call->type);
  }
}

CustomStep::CustomStep(const Program& program, const Step& step, const CustomLayers& layers)
    : program_(program), step_(step) {
  const auto& call = std::get<CustomCall>(step.call);
  at_place(step.name, [&] {
    layer_ = unwrap(layers.at(call.type)(call.state, program.target.device));
    if (!layer_) fail(ErrorCode::kInvalidArgument, "the maker of '{}' gave null", call.type);
  });
  dims_.reserve(step.views.size());
  for (const View& view : std::span(step.views).first(step.views.size() - step.has_scratch)) {
    tensors_.push_back({view.type, dims_.emplace_back(view.shape.size())});
    inputs_ += view.written ? 0 : 1;
  }
}

void CustomStep::run(const RunFrame& frame, const std::byte* weights, Stream stream) {
  if (is_skipped(step_, frame.symbols)) return;
  for (size_t i = 0; i < tensors_.size(); ++i) {
    const View& view = step_.views[i];
    for (size_t axis = 0; axis < view.shape.size(); ++axis) {
      dims_[i][axis] = view.shape[axis].at(frame.symbols);
    }
    tensors_[i].data = address_of(program_, view, frame, weights);
  }
  CustomLayer::Arguments arguments{.inputs = std::span(tensors_).first(inputs_),
                                   .outputs = std::span(tensors_).subspan(inputs_),
                                   .stream = stream};
  if (step_.has_scratch) {
    const View& view = step_.views.back();
    arguments.scratch = {address_of(program_, view, frame, weights),
                         static_cast<size_t>(reach_of(view, frame.symbols))};
  }
  at_place(step_.name, [&] { unwrap(layer_->run(arguments)); });
}

}  // namespace tare
