// Watching and spoiling this program's allocations, on every thread.
#pragma once

#include <cstdint>

namespace tare::test {

// Calls to operator new so far; and to malloc, unless a sanitizer has taken that over.
int64_t allocations();

// Makes one operator new fail, after `count` more have succeeded; a negative count, none. Gives
// whether the failure that was last asked for has happened.
bool fail_allocation_after(int64_t count);

}  // namespace tare::test
