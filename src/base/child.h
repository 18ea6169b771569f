// Doing work in another process, so that it leaves no mark on this one's memory.
#pragma once

#include <functional>
#include <string>

namespace tare {

// Gives what `work` returns in a child process, or fails as it fails. This process must have one
// thread.
std::string run_in_child(const std::function<std::string()>& work);

// All that comes through a pipe until its other end is closed.
std::string read_to_end(int pipe);

}  // namespace tare
