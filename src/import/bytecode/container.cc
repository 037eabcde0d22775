#include "import/bytecode/container.h"

#include <array>
#include <bit>
#include <cstring>

namespace treadle::bytecode {
namespace {

enum SectionId : uint8_t { kStrings, kDialects, kEntries, kEntrySizes, kOps, kPropertyLists = 8, kSectionCount };
constexpr uint8_t kIsAligned = 0x80;

}  // namespace

std::string_view Cursor::take(uint64_t size) {
  if (size > rest_.size()) throw Damaged("a part of it is cut short by {} bytes", size - rest_.size());
  const std::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return taken;
}

// The trailing zeros of the first byte count the bytes that follow.
uint64_t Cursor::number() {
  const uint8_t first = byte();
  if (first & 1) return first >> 1;
  const int extra = std::countr_zero(first);
  uint64_t rest = 0;
  std::memcpy(&rest, take(extra).data(), extra);
  return first == 0 ? rest : (rest << 8 | first) >> (extra + 1);
}

int64_t Cursor::signed_number() {
  const auto [magnitude, negative] = flagged();
  return static_cast<int64_t>(negative ? ~magnitude : magnitude);
}

Cursor::Flagged Cursor::flagged() {
  const uint64_t both = number();
  return {both >> 1, (both & 1) != 0};
}

size_t Cursor::count() {
  const uint64_t count = number();
  if (count > rest_.size()) throw Damaged("it announces {} items in {} bytes", count, rest_.size());
  return count;
}

Container::Container(std::string_view file) : start_(file.data()) {
  Cursor cursor(file.substr(kMagic.size()));
  version = cursor.number();
  if (version > kNewest) throw Damaged("its bytecode version is {}, and we know them up to {}", version, int{kNewest});
  producer = cursor.take(std::min(cursor.rest().find('\0'), cursor.rest().size()));
  cursor.byte();

  std::array<Cursor, kSectionCount> sections;
  while (!cursor.at_end()) {
    const uint8_t id = Cursor(cursor).byte() & ~kIsAligned;
    entry_of(sections, id) = section(cursor);
  }
  read_strings(sections[kStrings]);
  read_dialects(sections[kDialects]);
  read_entries(sections[kEntrySizes], sections[kEntries]);
  if (Cursor& lists = sections[kPropertyLists]; !lists.at_end())
    for (size_t left = lists.count(); left > 0; --left) properties.push_back(lists.blob());
  ops = sections[kOps];
}

Cursor Container::section(Cursor& from) const {
  const bool is_aligned = from.byte() & kIsAligned;
  const uint64_t size = from.number();
  if (is_aligned) {
    const uint64_t mask = from.number() - 1;
    from.take(-static_cast<uint64_t>(from.rest().data() - start_) & mask);
  }
  return Cursor(from.take(size));
}

// The sizes come in reverse order, and count a terminating zero.
void Container::read_strings(Cursor cursor) {
  std::vector<uint64_t> sizes(cursor.count());
  for (uint64_t& size : sizes) size = cursor.number();
  for (; !sizes.empty(); sizes.pop_back()) strings.push_back(cursor.take(sizes.back()).substr(0, sizes.back() - 1));
}

void Container::read_dialects(Cursor cursor) {
  const auto flagged_from = [&](Version first) {
    return version >= first ? cursor.flagged() : Cursor::Flagged{cursor.number(), false};
  };
  for (size_t left = cursor.count(); left > 0; --left) {
    const auto [name, has_version] = flagged_from(kDialectVersions);
    dialects_.push_back(entry_of(strings, name));
    if (has_version) section(cursor);
  }
  if (version >= kOptionalLocations) op_names.reserve(cursor.count());
  while (!cursor.at_end()) {
    const std::string_view dialect = entry_of(dialects_, cursor.number());
    for (size_t left = cursor.count(); left > 0; --left)
      op_names.push_back(fmt::format("{}.{}", dialect, entry_of(strings, flagged_from(kProperties).number)));
  }
}

void Container::read_entries(Cursor sizes, Cursor data) {
  const size_t attribute_count = sizes.count();
  types.reserve(sizes.count());
  attributes.reserve(attribute_count);
  while (!sizes.at_end()) {
    const std::string_view dialect = entry_of(dialects_, sizes.number());
    for (size_t left = sizes.count(); left > 0; --left) {
      const auto [size, is_encoded] = sizes.flagged();
      (attributes.size() < attribute_count ? attributes : types).push_back({dialect, data.take(size), !is_encoded});
    }
  }
}

}  // namespace treadle::bytecode
