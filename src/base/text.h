// Text that has been through terminals and Windows.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tare {

// As UTF-8, without a byte-order mark or colour codes, every line ending in \n but perhaps the
// last. With UTF-16's mark, which PowerShell and Notepad write, it is converted as far as it is
// whole.
std::string plain_text(std::string_view bytes);

std::vector<std::string_view> split(std::string_view text, std::string_view separator);
std::string_view trimmed(std::string_view text);

bool is_utf8(std::string_view text);

std::string lower_case(std::string_view text);  // of its ASCII letters

}  // namespace tare
