#include "support/files.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "support/error.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;
using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

File open_file(const std::string& path, const char* mode, std::FILE* standard) {
  return path == "-" ? File(standard, [](std::FILE*) { return 0; }) : File(std::fopen(path.c_str(), mode), std::fclose);
}

std::string last_error() { return std::generic_category().message(errno); }

bool write_all(const std::string& path, std::string_view bytes) {
  const File file = open_file(path, "wb", stdout);
  return file && std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() && std::fflush(file.get()) == 0;
}

}  // namespace

std::string read_file(const std::string& path) {
  const File file = open_file(path, "rb", stdin);
  std::string bytes;
  std::error_code unknown_size;
  if (const uintmax_t size = fs::file_size(path, unknown_size); !unknown_size) bytes.reserve(size);
  std::array<char, 1 << 16> chunk;
  while (file && !std::feof(file.get()) && !std::ferror(file.get()))
    bytes.append(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file.get()));
  if (!file || std::ferror(file.get())) throw InvalidInput("cannot read {}: {}", display_name(path), last_error());
  return bytes;
}

void write_file(const std::string& path, std::string_view bytes) {
  std::error_code ignored;
  const fs::file_status status = fs::symlink_status(path, ignored);
  const bool in_place = path == "-" || (fs::exists(status) && !fs::is_regular_file(status));
  const std::string written = in_place ? path : fmt::format("{}.{}.part", path, gettid());
  if (write_all(written, bytes) && (in_place || std::rename(written.c_str(), path.c_str()) == 0)) return;
  const std::string cause = last_error();
  if (!in_place) fs::remove(written, ignored);
  throw InvalidInput("cannot write {}: {}", path == "-" ? "to standard output" : path, cause);
}

std::string display_name(const std::string& path) { return path == "-" ? "<stdin>" : path; }

}  // namespace treadle
