// `tare trtexec`: trtexec's flags and output. See docs/migration.md.
#pragma once

namespace tare::trtexec {

// The words from `first_flag` on are flags. Gives the exit status: 0 for PASSED, 1 for FAILED.
int run(int count, const char* const* words, int first_flag);

}  // namespace tare::trtexec
