#include "cpu/runtime/operations/operations.h"

#include <utility>

namespace tare::cpu {

Operation find_operation(std::string_view name) {
#define TARE_ENTRY(name, function) {name, function},
  static constexpr std::pair<std::string_view, Operation> kOperations[] = {
      TARE_CPU_OPERATIONS(TARE_ENTRY)};
#undef TARE_ENTRY
  for (const auto& [known, operation] : kOperations) {
    if (known == name) return operation;
  }
  return nullptr;
}

}  // namespace tare::cpu
