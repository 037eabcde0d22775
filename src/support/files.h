// The path "-" is standard input or output. Failures throw InvalidInput.
#pragma once

#include <string>
#include <string_view>

namespace treadle {

std::string read_file(const std::string& path);
// A regular file, also one behind a link, is replaced whole or not at all, and keeps its permissions.
void write_file(const std::string& path, std::string_view bytes);
// How messages name a file.
std::string display_name(const std::string& path);

}  // namespace treadle
