// Lines as trtexec prints them: "[12/25/2026-08:00:00] [I] text".
#pragma once

#include <fmt/core.h>

#include <string_view>

namespace tare::trtexec {

std::string line_start(char severity);

// Each line of the text gets the prefix. 'I' and 'V' go to standard output, 'W' and 'E' do not.
void log(char severity, std::string_view text);

template <class... Args>
void info(fmt::format_string<Args...> text, Args&&... arguments) {
  log('I', fmt::vformat(text, fmt::make_format_args(arguments...)));
}

template <class... Args>
void warning(fmt::format_string<Args...> text, Args&&... arguments) {
  log('W', fmt::vformat(text, fmt::make_format_args(arguments...)));
}

}  // namespace tare::trtexec
