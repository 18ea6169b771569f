// The limits of the engine's format that a model can reach.
#pragma once

#include <cstdint>

namespace tare {

// Refuses more inputs or outputs than an engine can have.
void check_port_counts(int64_t inputs, int64_t outputs);

}  // namespace tare
