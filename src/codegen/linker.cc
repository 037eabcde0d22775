#include "codegen/linker.h"

#include <llvm/Object/ELF.h>

#include <cstring>

namespace treadle {
namespace {

using Elf = llvm::object::ELF64LEFile;

template <typename T>
T checked(llvm::Expected<T> value) {
  if (!value) throw CompilerBug("cannot read LLVM's object file: {}", llvm::toString(value.takeError()));
  return std::move(*value);
}

// An object, and where its sections have gone.
struct Input {
  explicit Input(const std::string& bytes)
      : elf(checked(Elf::create(bytes))),
        sections(checked(elf.sections())),
        offsets(sections.size(), -1),
        relocations(sections.size()) {
    for (const Elf::Elf_Shdr& section : sections) {
      if (section.sh_type == llvm::ELF::SHT_SYMTAB) symbols = &section;
      if (section.sh_type == llvm::ELF::SHT_RELA) relocations[section.sh_info] = &section;
    }
    names = checked(elf.getStringTableForSymtab(*symbols));
    for (const Elf::Elf_Sym& symbol : checked(elf.symbols(symbols)))
      if (symbol.getType() == llvm::ELF::STT_FUNC) functions[checked(symbol.getName(names))] = &symbol;
  }

  Elf elf;
  Elf::Elf_Shdr_Range sections;
  Dims offsets;
  std::vector<const Elf::Elf_Shdr*> relocations;
  const Elf::Elf_Shdr* symbols = nullptr;
  llvm::StringRef names;
  std::unordered_map<std::string_view, const Elf::Elf_Sym*> functions;
};

// The two architectures number their relocations apart.
uint32_t relocated_bits(uint32_t type, int64_t place, int64_t target) {
  using namespace llvm::ELF;
  const auto field = [](int64_t value, int bits, int shift) { return (value & ((int64_t{1} << bits) - 1)) << shift; };
  const int64_t distance = target - place, pages = (target >> 12) - (place >> 12), in_page = target & 0xfff;
  switch (type) {
    case R_X86_64_PC32:
    case R_X86_64_PLT32:
    case R_AARCH64_PREL32: return distance;
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26:
      if (!llvm::isInt<28>(distance)) throw Unsupported("a program for AArch64 can have at most 128 MiB of code");
      return field(distance >> 2, 26, 0);
    case R_AARCH64_ADR_PREL_PG_HI21: return field(pages, 2, 29) | field(pages >> 2, 19, 5);
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC: return in_page << 10;
    case R_AARCH64_LDST16_ABS_LO12_NC: return in_page / 2 << 10;
    case R_AARCH64_LDST32_ABS_LO12_NC: return in_page / 4 << 10;
    case R_AARCH64_LDST64_ABS_LO12_NC: return in_page / 8 << 10;
    case R_AARCH64_LDST128_ABS_LO12_NC: return in_page / 16 << 10;
    default: throw CompilerBug("LLVM made a relocation of type {}", type);
  }
}

class Linker {
 public:
  void add(const std::string& name, const std::string& object) {
    Input& input = inputs_.try_emplace(&object, object).first->second;
    is_aarch64_ = input.elf.getHeader().e_machine == llvm::ELF::EM_AARCH64;
    const Elf::Elf_Sym& symbol = *input.functions.at(name);
    addresses_[name] = load(input, symbol);
    image_.functions.push_back({name, addresses_[name], static_cast<int64_t>(symbol.st_size)});
  }

  CodeImage finish() {
    for (const auto& [place, name, addend] : by_name_) patch(place, address_of(name) + addend);
    return std::move(image_);
  }

 private:
  struct Place {
    int64_t offset;
    uint32_t type;
  };

  struct Reference {
    Place place;
    std::string name;
    int64_t addend;
  };

  int64_t append(llvm::ArrayRef<uint8_t> bytes, uint64_t alignment) {
    const int64_t offset = round_up(std::ssize(image_.bytes), std::max<int64_t>(static_cast<int64_t>(alignment), 1));
    image_.bytes.resize(offset + bytes.size());
    std::ranges::copy(std::as_bytes(std::span(bytes)), image_.bytes.begin() + offset);
    return offset;
  }

  // Returns the symbol's address, after adding its section if that is not there yet.
  int64_t load(Input& input, const Elf::Elf_Sym& symbol) {
    int64_t& offset = input.offsets[symbol.st_shndx];
    if (offset < 0) {
      const Elf::Elf_Shdr& section = input.sections[symbol.st_shndx];
      offset = append(checked(input.elf.getSectionContents(section)), section.sh_addralign);
      if (const Elf::Elf_Shdr* relocations = input.relocations[symbol.st_shndx]) relocate(input, *relocations, offset);
    }
    return offset + static_cast<int64_t>(symbol.st_value);
  }

  void relocate(Input& input, const Elf::Elf_Shdr& relocations, int64_t offset) {
    for (const Elf::Elf_Rela& relocation : checked(input.elf.relas(relocations))) {
      const Elf::Elf_Sym& symbol = *checked(input.elf.getRelocationSymbol(relocation, input.symbols));
      const Place place{offset + static_cast<int64_t>(relocation.r_offset), relocation.getType(false)};
      if (symbol.isExternal())
        by_name_.push_back({place, checked(symbol.getName(input.names)).str(), relocation.r_addend});
      else
        patch(place, load(input, symbol) + relocation.r_addend);
    }
  }

  int64_t address_of(const std::string& name) {
    if (const auto found = addresses_.find(name); found != addresses_.end()) return found->second;
    // A jump through the last 8 bytes: `jmp *2(%rip)` and padding, or `ldr x16, .+8; br x16`.
    constexpr uint8_t kX86Stub[16] = {0xff, 0x25, 2, 0, 0, 0, 0xcc, 0xcc};
    constexpr uint8_t kAArch64Stub[16] = {0x50, 0, 0, 0x58, 0, 2, 0x1f, 0xd6};
    const int64_t stub = append(is_aarch64_ ? kAArch64Stub : kX86Stub, sizeof kX86Stub);
    image_.imports.push_back({name, stub + 8});
    return addresses_[name] = stub;
  }

  void patch(Place place, int64_t target) {
    uint32_t word = 0;
    std::memcpy(&word, &image_.bytes[place.offset], sizeof word);
    word |= relocated_bits(place.type, place.offset, target);
    std::memcpy(&image_.bytes[place.offset], &word, sizeof word);
  }

  CodeImage image_;
  bool is_aarch64_ = false;
  std::unordered_map<const std::string*, Input> inputs_;
  std::unordered_map<std::string, int64_t> addresses_;
  std::vector<Reference> by_name_;
};

}  // namespace

CodeImage link(std::span<const std::string> symbols, std::span<const Object> objects) {
  Linker linker;
  for (size_t i = 0; i < symbols.size(); ++i) linker.add(symbols[i], *objects[i]);
  return linker.finish();
}

}  // namespace treadle
