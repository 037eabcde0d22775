// The format: the magic bytes, a version and a CRC-32 of the rest, both 32 bits and little-endian, and then a protocol
// buffer. New fields need no new version, since readers skip those that they do not know.
#include "compiler/stored_program.h"

#include <link.h>
#include <zlib.h>

#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "codegen/cpu.h"
#include "runtime/program_codec.h"

namespace treadle {
namespace {

constexpr std::string_view kMagic = "\x89TREADLE";
constexpr uint32_t kFormatVersion = 1;

struct Header {
  char magic[kMagic.size()];
  uint32_t version, checksum;
};

// Every field is a string. A long one is cut into pieces, because a protocol buffer's lengths have 32 bits.
enum Field : uint32_t {
  kSource = 1,
  kFileName,
  kFunction,
  kArgumentType,  // Repeated; a message of TypeFields.
  kFillsElided,   // Present or not.
  kTarget,
  kTargetFeatures,
  kStrict,  // Present or not.
  kHostOptions,
  kProducer,
  kCode,
};
enum TypeField : uint32_t { kElementName = 1, kDim };
constexpr size_t kLongestPiece = 1 << 30;

uint32_t checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string build_id_in(std::span<const uint8_t> notes) {
  while (notes.size() >= sizeof(ElfW(Nhdr))) {
    const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(notes.data());
    const size_t start = sizeof note + round_up(note.n_namesz, 4);
    if (start + note.n_descsz > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID)
      return fmt::format("{:02x}", fmt::join(notes.subspan(start, note.n_descsz), ""));
    notes = notes.subspan(std::min<size_t>(start + round_up(note.n_descsz, 4), notes.size()));
  }
  return {};
}

// The linker's hash of the library or program that holds this code.
std::string build_id() {
  std::string id;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* result) {
        const uintptr_t here = reinterpret_cast<uintptr_t>(&build_id) - object->dlpi_addr;
        const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
        if (std::ranges::none_of(segments, [&](const auto& each) { return here - each.p_vaddr < each.p_memsz; }))
          return 0;
        for (const auto& segment : segments) {
          if (segment.p_type != PT_NOTE) continue;
          const auto* notes = reinterpret_cast<const uint8_t*>(object->dlpi_addr + segment.p_vaddr);
          *static_cast<std::string*>(result) += build_id_in({notes, segment.p_memsz});
        }
        return 1;
      },
      &id);
  return id;
}

const std::string& this_producer() {
  static const std::string producer = [] {
    const Cpu cpu = host_cpu();
    return fmt::format("treadle {} {} {} {} {}", TREADLE_VERSION, build_id(), cpu.triple, cpu.name, cpu.features);
  }();
  return producer;
}

std::string code_settings(const Settings& settings) {
  return fmt::format("{} {} {}", settings.target, settings.strict, settings.target_features);
}

InvalidInput damaged() { return InvalidInput("this executable is damaged or cut short; compile the program again"); }

TensorType parse_type(protozero::pbf_reader message) {
  std::optional<ElementType> element;
  Dims dims;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case tag_and_type(kElementName, protozero::pbf_wire_type::length_delimited):
        element = parse_element_type(message.get_string());
        break;
      case tag_and_type(kDim, protozero::pbf_wire_type::varint): dims.push_back(message.get_int64()); break;
      default: message.skip();
    }
  }
  if (!element) throw damaged();
  return {*element, dims};
}

StoredProgram parse_fields(protozero::pbf_reader message) {
  StoredProgram stored{.portable = {.file_name = ""}};
  auto& [portable, settings, host_options, producer, code] = stored;
  while (message.next()) {
    if (message.wire_type() != protozero::pbf_wire_type::length_delimited) {
      message.skip();
      continue;
    }
    const uint32_t field = message.tag();
    const protozero::data_view view = message.get_view();
    const std::string_view text(view.data(), view.size());
    switch (field) {
      case kSource: portable.source += text; break;
      case kFileName: portable.file_name += text; break;
      case kFunction: portable.function += text; break;
      case kArgumentType: portable.argument_types.push_back(parse_type(protozero::pbf_reader(view))); break;
      case kFillsElided: portable.fills_elided = true; break;
      case kTarget: settings.set("target", text); break;
      case kTargetFeatures: settings.target_features += text; break;
      case kStrict: settings.strict = true; break;
      case kHostOptions: host_options += text; break;
      case kProducer: producer += text; break;
      case kCode: code += text; break;
      default: break;
    }
  }
  return stored;
}

}  // namespace

bool is_stored_program(std::string_view bytes) { return bytes.starts_with(kMagic); }

StoredProgram StoredProgram::parse(std::string_view bytes) {
  if (!is_stored_program(bytes)) throw InvalidInput("this is not an executable of Treadle's");
  Header header;
  if (bytes.size() < sizeof header) throw damaged();
  std::memcpy(&header, bytes.data(), sizeof header);
  bytes.remove_prefix(sizeof header);
  if (header.version != kFormatVersion) {
    throw Unsupported("this executable has format {}, and Treadle {} reads format {}; upgrade, or compile it again",
                      header.version, TREADLE_VERSION, kFormatVersion);
  }
  if (header.checksum != checksum(bytes)) throw damaged();
  try {
    return parse_fields({bytes.data(), bytes.size()});
  } catch (const protozero::exception&) {
    throw damaged();
  }
}

std::unique_ptr<Executable> StoredProgram::load_code(const Settings& wanted) const {
  if (code.empty() || producer != this_producer() || code_settings(settings) != code_settings(wanted)) return nullptr;
  return load(decode_native_program(code));
}

Settings StoredProgram::settings_under(const Settings& current) const {
  Settings merged = current;
  if (!current.is_given("target")) merged.target = settings.target;
  if (!current.is_given("strict")) merged.strict = settings.strict;
  // The features were changes to the producer's processor, which this one may be unable to follow.
  if (!current.is_given("target_features") && producer == this_producer())
    merged.target_features = settings.target_features;
  return merged;
}

std::string store(const PortableProgram& portable, const Settings& settings, const Executable& executable,
                  std::string_view host_options) {
  std::string bytes(sizeof(Header), 0);
  protozero::pbf_writer message(bytes);
  const auto add = [&](Field field, std::string_view text) {
    for (size_t at = 0; at < text.size(); at += kLongestPiece) {
      message.add_bytes(field, &text[at], std::min(kLongestPiece, text.size() - at));
    }
  };
  add(kSource, portable.source);
  add(kFileName, portable.file_name);
  add(kFunction, portable.function);
  for (const TensorType& type : portable.argument_types) {
    protozero::pbf_writer fields(message, kArgumentType);
    fields.add_string(kElementName, std::string(info(type.element).name));
    for (const int64_t dim : type.dims) fields.add_int64(kDim, dim);
  }
  if (portable.fills_elided) add(kFillsElided, "1");
  add(kTarget, settings.target);
  add(kTargetFeatures, settings.target_features);
  if (settings.strict) add(kStrict, "1");
  add(kHostOptions, host_options);
  add(kProducer, this_producer());
  if (const NativeProgram* program = executable.native_program()) add(kCode, encode(*program));

  Header header{.version = kFormatVersion, .checksum = checksum(std::string_view(bytes).substr(sizeof(Header)))};
  kMagic.copy(header.magic, kMagic.size());
  std::memcpy(bytes.data(), &header, sizeof header);
  return bytes;
}

uint64_t code_fingerprint(const Settings& settings) {
  return std::hash<std::string>()(this_producer() + code_settings(settings));
}

}  // namespace treadle
