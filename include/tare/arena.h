// Changing the memory behind a context's activations.
#pragma once

#include "tare/engine.h"

namespace tare {

// As ContextOptions::arena, from the next run on. Runs that are queued keep the old memory.
TARE_API Status move_arena(Context& context, std::span<std::byte> arena);

}  // namespace tare
