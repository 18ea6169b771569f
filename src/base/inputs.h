// Keeps a command from writing over any file that it has read, however that file was named or
// found.
#pragma once

#include <sys/stat.h>

#include <string>

namespace tare {

// From now on each File that this process or a child of it opens is an input, and NewFile refuses
// to replace one. For a program that does one job and ends; a library leaves it off.
void protect_inputs();

void note_input(const struct stat& status);
// For an output that is not written through NewFile.
void refuse_if_input(const std::string& path);

}  // namespace tare
