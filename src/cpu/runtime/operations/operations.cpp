#include "cpu/runtime/operations/operations.h"

#include <utility>

namespace tare::cpu {

Operation find_operation(std::string_view name) {
  // Engines store these names: add to them, and never change what one means.
  static constexpr std::pair<std::string_view, Operation> kOperations[] = {
      {"attention", attention},
      {"conv", conv},
      {"conv.k16", conv_k16},
      {"depthwise.k16", depthwise_k16},
      {"elementwise", elementwise},
      {"gather", gather},
      {"matmul", matmul},
      {"matmul.k16", matmul_k16},
      {"moments", moments},
      {"normalize", normalize},
      {"pad", pad},
      {"pool", pool},
      {"reduce", reduce},
      {"resize", resize},
      {"scan", scan},
      {"scatter", scatter},
      {"softmax", softmax},
      {"suppress", suppress},
      {"top_k", top_k},
      {"winograd.k16", winograd_k16},
  };
  for (const auto& [known, operation] : kOperations) {
    if (known == name) return operation;
  }
  return nullptr;
}

}  // namespace tare::cpu
