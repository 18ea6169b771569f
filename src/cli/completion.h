// `tare --complete WORD...`, which the shells' scripts in integrations/completion call.
#pragma once

#include <span>

namespace tare::cli {

// Prints what the last word could become, one a line. Prints nothing where a file would do.
void print_completions(std::span<const char* const> words);

}  // namespace tare::cli
