#include "compiler/stored_program.h"

#include <link.h>

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "codegen/cpu.h"
#include "runtime/program_codec.h"
#include "runtime/stored_format.h"

namespace treadle {
namespace {

using enum StoredField;

enum TypeField : uint32_t { kElementName = 1, kDim };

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
  // Never destroyed: compiling goes on at exit.
  static const std::string& producer = *new auto([] {
    const Cpu cpu = host_cpu();
    return fmt::format("treadle {} {} {} {} {}", TREADLE_VERSION, build_id(), cpu.triple, cpu.name, cpu.features);
  }());
  return producer;
}

std::string code_settings(const Settings& settings) {
  return fmt::format("{} {} {} {} {}", settings.target, settings.strict, settings.check_kernels, settings.cpu,
                     settings.target_features);
}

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
  if (!element) throw damaged_executable();
  return {*element, dims};
}

std::string type_message(const TensorType& type) {
  std::string bytes;
  protozero::pbf_writer message(bytes);
  message.add_string(kElementName, std::string(info(type.element).name));
  for (const int64_t dim : type.dims) message.add_int64(kDim, dim);
  return bytes;
}

}  // namespace

StoredProgram StoredProgram::parse(std::string_view bytes) {
  StoredProgram stored{.portable = {.file_name = ""}};
  auto& [portable, settings, host_options, producer, code] = stored;
  for_each_stored_field(bytes, [&](StoredField field, std::string_view text) {
    switch (field) {
      case Source: portable.source += text; break;
      case FileName: portable.file_name += text; break;
      case Function: portable.function += text; break;
      case ArgumentType: portable.argument_types.push_back(parse_type({text.data(), text.size()})); break;
      case FillsElided: portable.fills_elided = true; break;
      case Target: settings.set("target", text); break;
      case CpuName: settings.cpu = text; break;
      case TargetFeatures: settings.target_features += text; break;
      case Strict: settings.strict = true; break;
      case CheckKernels: settings.check_kernels = true; break;
      case HostOptions: host_options += text; break;
      case Producer: producer += text; break;
      case Code: code += text; break;
    }
  });
  return stored;
}

std::unique_ptr<Executable> StoredProgram::load_code(const Settings& wanted) const {
  if (code.empty() || producer != this_producer() || code_settings(settings) != code_settings(wanted)) return nullptr;
  return load_encoded(code);
}

Settings StoredProgram::settings_under(const Settings& current) const {
  Settings merged = current;
  if (!current.is_given("target")) merged.target = settings.target;
  if (!current.is_given("strict")) merged.strict = settings.strict;
  if (!current.is_given("check_kernels")) merged.check_kernels = settings.check_kernels;
  // The producer's choice of processor may be one that this machine cannot follow.
  if (!current.is_given("cpu") && !current.is_given("target_features") && producer == this_producer()) {
    merged.cpu = settings.cpu;
    merged.target_features = settings.target_features;
  }
  return merged;
}

std::string store(const PortableProgram& portable, const Settings& settings, const Executable& executable,
                  std::string_view host_options) {
  StoredWriter writer;
  writer.add(Source, portable.source);
  writer.add(FileName, portable.file_name);
  writer.add(Function, portable.function);
  for (const TensorType& type : portable.argument_types) writer.add(ArgumentType, type_message(type));
  if (portable.fills_elided) writer.add(FillsElided, "1");
  writer.add(Target, settings.target);
  writer.add(CpuName, settings.cpu);
  writer.add(TargetFeatures, settings.target_features);
  if (settings.strict) writer.add(Strict, "1");
  if (settings.check_kernels) writer.add(CheckKernels, "1");
  writer.add(HostOptions, host_options);
  writer.add(Producer, this_producer());
  writer.add(Code, encode(executable));
  return writer.finish();
}

uint64_t code_fingerprint(const Settings& settings) {
  return std::hash<std::string>()(this_producer() + code_settings(settings));
}

}  // namespace treadle
