#include "runtime/stored_format.h"

#include <zlib.h>

#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "runtime/program_codec.h"

namespace treadle {
namespace {

constexpr std::string_view kMagic = "\x89TREADLE";
constexpr uint32_t kFormatVersion = 1;
constexpr size_t kLongestPiece = 1 << 30;

struct Header {
  char magic[kMagic.size()];
  uint32_t version, checksum;
};

uint32_t checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string_view checked_body(std::string_view bytes) {
  if (!is_stored_program(bytes))
    throw InvalidInput("this is not an executable of Treadle's; `treadle compile` makes one");
  Header header;
  if (bytes.size() < sizeof header) throw damaged_executable();
  std::memcpy(&header, bytes.data(), sizeof header);
  bytes.remove_prefix(sizeof header);
  if (header.version != kFormatVersion) {
    throw Unsupported("this executable has format {}, and Treadle {} reads format {}; upgrade, or compile it again",
                      header.version, TREADLE_VERSION, kFormatVersion);
  }
  if (header.checksum != checksum(bytes)) throw damaged_executable();
  return bytes;
}

}  // namespace

StoredWriter::StoredWriter() : bytes_(sizeof(Header), 0) {}

void StoredWriter::add(StoredField field, std::string_view text) {
  protozero::pbf_writer message(bytes_);
  for (size_t at = 0; at < text.size(); at += kLongestPiece)
    message.add_bytes(static_cast<uint32_t>(field), &text[at], std::min(kLongestPiece, text.size() - at));
}

std::string StoredWriter::finish() {
  Header header{.version = kFormatVersion, .checksum = checksum(std::string_view(bytes_).substr(sizeof(Header)))};
  kMagic.copy(header.magic, kMagic.size());
  std::memcpy(bytes_.data(), &header, sizeof header);
  return std::move(bytes_);
}

bool is_stored_program(std::string_view bytes) { return bytes.starts_with(kMagic); }

void for_each_stored_field(std::string_view bytes, FunctionRef<void(StoredField, std::string_view)> visit) {
  const std::string_view body = checked_body(bytes);
  try {
    for (protozero::pbf_reader message(body.data(), body.size()); message.next();) {
      if (message.wire_type() != protozero::pbf_wire_type::length_delimited) {
        message.skip();
        continue;
      }
      const auto field = static_cast<StoredField>(message.tag());
      const protozero::data_view view = message.get_view();
      visit(field, {view.data(), view.size()});
    }
  } catch (const protozero::exception&) {
    throw damaged_executable();
  }
}

InvalidInput damaged_executable() {
  return InvalidInput("this executable is damaged or cut short; compile the program again");
}

std::unique_ptr<Executable> load_stored_code(std::string_view bytes) {
  std::string code;
  for_each_stored_field(bytes, [&](StoredField field, std::string_view text) {
    if (field == StoredField::Code) code += text;
  });
  if (code.empty())
    throw InvalidInput("this executable has no machine code; compile it for another target than interpreter");
  return load_encoded(code);
}

}  // namespace treadle
