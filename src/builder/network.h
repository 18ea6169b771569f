// What stands behind the public Network and Tensor.
#pragma once

#include <functional>
#include <optional>

#include "import/composer.h"
#include "tare/network.h"

namespace tare {

struct Network::Impl : std::enable_shared_from_this<Impl> {
  using Step = std::function<lower::Exprs(const lower::Exprs& inputs)>;

  lower::Composer composer;
  lower::Exprs tensors;
  std::optional<Error> error;  // the first
  std::string next_name;
  int layer_count = 0;

  static Impl& of(const Network& network) { return *network.impl_; }
  static Impl* of(const Tensor& tensor) { return tensor.network_.get(); }
  [[gnu::visibility("hidden")]] static lower::Expr value_of(
      const Tensor& tensor);  // empty for an empty Tensor

  // Runs one step of a definition, unless an earlier one has failed. Gives `count` tensors.
  [[gnu::visibility("hidden")]] std::vector<Tensor> attempt(const std::string& place, int count,
                                                            const std::vector<Tensor>& inputs,
                                                            const Step& step);
  // The same for a layer, which it names.
  [[gnu::visibility("hidden")]] std::vector<Tensor> own_layer(const std::string& type, int count,
                                                              const std::vector<Tensor>& inputs,
                                                              const Step& step);
  // That, in the network that the inputs belong to.
  [[gnu::visibility("hidden")]] static std::vector<Tensor> add_layer(
      const std::string& type, int count, const std::vector<Tensor>& inputs, const Step& step);
};

}  // namespace tare
