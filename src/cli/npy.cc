#include "cli/npy.h"

#include <minizip/unzip.h>

#include <algorithm>
#include <cstring>

#include "support/files.h"
#include "support/scanner.h"

namespace treadle::cli {
namespace {

using enum ElementType;

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::pair<std::string_view, ElementType> kTypeCodes[] = {
    {"b1", Bool}, {"i1", S8},    {"i2", S16}, {"i4", S32}, {"i8", S64}, {"u1", U8},
    {"u2", U16},  {"u4", U32},   {"u8", U64}, {"f2", F16}, {"f4", F32}, {"f8", F64},
    {"c8", C64},  {"c16", C128}, {"V1", U8},  {"V2", U16}, {"f1", U8}};

struct Header {
  TensorType type;
  bool is_raw = false, big_endian = false, fortran_order = false;
};

// {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
Header parse_header(std::string text) {
  std::ranges::replace(text, '\'', '"');
  Scanner scanner(text, {});
  Header header;
  std::string code;
  scanner.list("{", "}", [&] {
    const std::string key = scanner.quoted();
    scanner.expect(":");
    if (key == "shape")
      header.type.dims = scanner.integers("(", ")");
    else if (key == "descr")
      code = scanner.at("[") ? std::string(scanner.balanced()) : scanner.quoted();
    else
      header.fortran_order = scanner.word() == "True";
  });
  header.big_endian = code.starts_with('>');
  const std::string_view name = std::string_view(code).substr(std::min(code.find_first_not_of("<>|="), code.size()));
  const auto* known = std::ranges::find(kTypeCodes, name, &std::pair<std::string_view, ElementType>::first);
  if (known == std::end(kTypeCodes)) throw InvalidInput("its dtype {} is not a type of numbers that we have", code);
  if (std::ranges::any_of(header.type.dims, [](int64_t dim) { return dim < 0; }))
    throw InvalidInput("its shape {} has a negative size", header.type.dims);
  header.type.element = known->second;
  header.is_raw = is(known->second, kUnsigned) && !name.starts_with('u');
  return header;
}

std::string_view take(std::string_view& bytes, size_t count) {
  if (count > bytes.size()) throw InvalidInput("it is cut short by {} bytes", count - bytes.size());
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

void copy_column_major(std::string_view bytes, const Tensor& tensor) {
  const Dims& dims = tensor.type().dims;
  const Dims strides = row_major_strides(dims);
  const int64_t width = byte_width(tensor.type().element);
  for (int64_t from = 0; from < std::ssize(bytes) / width; ++from) {
    int64_t to = 0;
    for (int64_t d = 0, rest = from; d < std::ssize(dims); rest /= dims[d++]) to += rest % dims[d] * strides[d];
    std::memcpy(tensor.data() + to * width, bytes.data() + from * width, width);
  }
}

SavedArray take_array(std::string_view& bytes) {
  if (!bytes.starts_with(kMagic)) throw InvalidInput("it is not in NumPy's .npy or .npz format");
  const char major_version = take(bytes, kMagic.size() + 2)[kMagic.size()];
  const std::string_view length_bytes = take(bytes, major_version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  const Header header = parse_header(std::string(take(bytes, length)));
  const std::string_view data = take(bytes, header.type.bytes());

  Tensor tensor(header.type);
  if (header.fortran_order)
    copy_column_major(data, tensor);
  else
    std::memcpy(tensor.data(), data.data(), data.size());
  const int64_t part = byte_width(real_type(header.type.element));
  for (size_t at = 0; header.big_endian && at < data.size(); at += part)
    std::ranges::reverse(std::span(tensor.data() + at, part));
  return {tensor, header.is_raw};
}

// The members of a ZIP archive, one after another.
std::string unzip(std::string_view zipped) {
  zlib_filefunc64_def files;
  fill_fopen64_filefunc(&files);
  files.zopen64_file = [](void*, const void* erased, int) -> void* {
    const auto& memory = *static_cast<const std::string_view*>(erased);
    return fmemopen(const_cast<char*>(memory.data()), memory.size(), "rb");
  };
  const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen2_64(&zipped, &files), unzClose);
  std::string bytes;
  int status = archive ? unzGoToFirstFile(archive.get()) : UNZ_BADZIPFILE;
  while (status == UNZ_OK && unzOpenCurrentFile(archive.get()) == UNZ_OK) {
    std::array<char, 1 << 16> chunk;
    while ((status = unzReadCurrentFile(archive.get(), chunk.data(), chunk.size())) > 0)
      bytes.append(chunk.data(), status);
    if (status == UNZ_OK) status = unzCloseCurrentFile(archive.get());
    if (status == UNZ_OK) status = unzGoToNextFile(archive.get());
  }
  if (status != UNZ_END_OF_LIST_OF_FILE) throw InvalidInput("it is a damaged ZIP archive");
  return bytes;
}

}  // namespace

std::vector<SavedArray> parse_numpy(std::string_view bytes) {
  std::string unzipped;
  if (bytes.starts_with("PK")) bytes = unzipped = unzip(bytes);
  std::vector<SavedArray> arrays{take_array(bytes)};
  while (!bytes.empty()) arrays.push_back(take_array(bytes));
  return arrays;
}

std::vector<SavedArray> read_numpy_file(const std::string& path) {
  const std::string content = read_file(path);
  try {
    return parse_numpy(content);
  } catch (const Error& error) {
    throw InvalidInput("cannot read an array from {}: {}", display_name(path), error.what());
  }
}

std::string to_npy(const Tensor& tensor) {
  constexpr int64_t kAlignment = 64;
  constexpr int64_t kPrefixBytes = kMagic.size() + 4;
  const TensorType& type = tensor.type();
  const auto* known = std::ranges::find(kTypeCodes, type.element, &std::pair<std::string_view, ElementType>::second);
  const std::string code =
      known != std::end(kTypeCodes) ? std::string(known->first) : fmt::format("V{}", byte_width(type.element));
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", code,
                                   fmt::join(type.dims, ", "), type.rank() == 1 ? "," : "");
  header.resize(round_up(kPrefixBytes + std::ssize(header) + 1, kAlignment) - kPrefixBytes, ' ');
  header.back() = '\n';
  std::string bytes(kMagic);
  bytes += {1, 0, static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  return bytes.append(header).append(reinterpret_cast<const char*>(tensor.data()), type.bytes());
}

}  // namespace treadle::cli
