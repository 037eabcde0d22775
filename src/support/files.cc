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

// Closing can fail too, as on a full network disk.
bool write_all(const std::string& path, const char* mode, std::string_view bytes) {
  File file = open_file(path, mode, stdout);
  return file && std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
         std::fflush(file.get()) == 0 && file.get_deleter()(file.release()) == 0;
}

// The file that links lead to. Those of the system, such as /dev/stdout, stand for open files and are not followed.
fs::path without_links(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code ignored;
  for (int count = 0; count < kMostLinks && fs::is_symlink(path, ignored); ++count) {
    if (fs::canonical(fs::absolute(path).parent_path(), ignored).native().starts_with("/proc/")) break;
    path = path.parent_path() / fs::read_symlink(path, ignored);
  }
  return path;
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
  const auto failure = [&] {
    return InvalidInput("cannot write {}: {}", path == "-" ? "to standard output" : path, last_error());
  };
  std::error_code ignored;
  const std::string target = without_links(path);
  const fs::file_status old = fs::symlink_status(target, ignored);
  if (path == "-" || (fs::exists(old) && !fs::is_regular_file(old))) {
    if (!write_all(path, "wb", bytes)) throw failure();
    return;
  }
  const std::string part = fmt::format("{}.{}.part", target, gettid());
  fs::remove(part, ignored);
  if (write_all(part, "wbx", bytes)) {
    if (fs::exists(old)) fs::permissions(part, old.permissions(), ignored);
    if (std::rename(part.c_str(), target.c_str()) == 0) return;
  }
  const InvalidInput error = failure();
  fs::remove(part, ignored);
  throw InvalidInput(error);
}

std::string display_name(const std::string& path) { return path == "-" ? "<stdin>" : path; }

}  // namespace treadle
