#include "compiler/disk_cache.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>

#include "support/files.h"
#include "support/fork.h"
#include "support/hash.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "treadle-cache-";
// Listing the folder is slow, so a process does it only after adding this share of the limit, and makes as much room.
constexpr int64_t kSlackShare = 8;

fs::path entry_path(const PortableProgram& portable, const Settings& settings) {
  const std::hash<std::string> hash;
  const std::string options =
      fmt::format("{} {} {} {}", portable.file_name, portable.function, portable.argument_types, portable.fills_elided);
  const uint64_t key = hash_combine(hash_combine(code_fingerprint(settings), hash(options)), hash(portable.source));
  return fs::path(settings.cache) / fmt::format("{}{:016x}", kPrefix, key);
}

// Touches only our own files, among them any that a killed process left half-written.
void shrink(const fs::path& folder, int64_t limit) {
  std::vector<std::tuple<fs::file_time_type, int64_t, fs::path>> entries;
  int64_t total = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (!entry.path().filename().native().starts_with(kPrefix)) continue;
    std::error_code gone;
    const auto size = static_cast<int64_t>(entry.file_size(gone));
    if (gone) continue;
    entries.emplace_back(entry.last_write_time(gone), size, entry.path());
    total += size;
  }
  std::ranges::sort(entries);
  for (const auto& [time, size, path] : entries) {
    if (total <= limit) return;
    std::error_code gone;
    fs::remove(path, gone);
    total -= size;
  }
}

void make_room(const std::string& folder, int64_t bytes, int64_t limit) {
  static ForkSafeMutex mutex;
  static auto& known_room = *new std::map<std::string, int64_t>;  // Never destroyed: compiling goes on at exit.
  const std::scoped_lock lock(mutex);
  int64_t& room = known_room[folder];
  if (room < bytes) {
    room = std::max(bytes, limit / kSlackShare);
    shrink(folder, limit - room);
  }
  room -= bytes;
}

}  // namespace

std::unique_ptr<Executable> find_in_cache(const PortableProgram& portable, const Settings& settings) {
  const fs::path path = entry_path(portable, settings);
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return nullptr;
  try {
    const StoredProgram stored = StoredProgram::parse(read_file(path));
    if (stored.portable != portable) return nullptr;
    fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
    return stored.load_code(settings);
  } catch (const Error&) {
    return nullptr;  // If the fault is the program's, compiling it will say so.
  }
}

void add_to_cache(const PortableProgram& portable, const Settings& settings, const Executable& executable) {
  const int64_t limit = settings.cache_megabytes << 20;
  if (!(executable.native_program() || executable.gpu_program()) || std::ssize(portable.source) > limit) return;
  const std::string bytes = store(portable, settings, executable);
  if (std::ssize(bytes) > limit) return;
  try {
    fs::create_directories(settings.cache);
    make_room(settings.cache, std::ssize(bytes), limit);
    write_file(entry_path(portable, settings), bytes);
  } catch (const std::runtime_error& error) {
    static std::once_flag warned;
    std::call_once(warned, [&] {
      fmt::print(stderr, "treadle: warning: the cache in '{}' is not being filled: {}\n", settings.cache, error.what());
    });
  }
}

}  // namespace treadle
