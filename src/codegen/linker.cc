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

class Linker {
 public:
  void add(const Elf& object) {
    const auto sections = checked(object.sections());
    Dims offsets;
    for (const Elf::Elf_Shdr& section : sections) {
      const bool is_loaded = section.sh_flags & llvm::ELF::SHF_ALLOC;
      offsets.push_back(is_loaded ? append(checked(object.getSectionContents(section)), section.sh_addralign) : -1);
    }
    for (const Elf::Elf_Shdr& section : sections) {
      if (section.sh_type == llvm::ELF::SHT_SYMTAB) add_functions(object, section, offsets);
      if (section.sh_type == llvm::ELF::SHT_RELA && offsets[section.sh_info] >= 0)
        add_references(object, section, sections[section.sh_link], offsets);
    }
  }

  CodeImage finish(const std::string& entry) {
    for (const auto& [place, name, addend] : by_name_) patch(place, address_of(name) + addend);
    image_.entry = addresses_.at(entry);
    return std::move(image_);
  }

 private:
  struct Reference {
    int64_t place;
    std::string name;
    int64_t addend;
  };

  int64_t append(llvm::ArrayRef<uint8_t> bytes, uint64_t alignment) {
    const int64_t offset = round_up(std::ssize(image_.bytes), std::max<int64_t>(static_cast<int64_t>(alignment), 1));
    image_.bytes.resize(offset + bytes.size());
    std::ranges::copy(std::as_bytes(std::span(bytes)), image_.bytes.begin() + offset);
    return offset;
  }

  void add_functions(const Elf& object, const Elf::Elf_Shdr& symbols, const Dims& offsets) {
    const llvm::StringRef names = checked(object.getStringTableForSymtab(symbols));
    for (const Elf::Elf_Sym& symbol : checked(object.symbols(&symbols))) {
      if (symbol.getType() != llvm::ELF::STT_FUNC || symbol.isUndefined()) continue;
      const std::string name = checked(symbol.getName(names)).str();
      addresses_[name] = offsets[symbol.st_shndx] + static_cast<int64_t>(symbol.st_value);
      image_.functions.push_back({name, addresses_[name], static_cast<int64_t>(symbol.st_size)});
    }
  }

  void add_references(const Elf& object, const Elf::Elf_Shdr& section, const Elf::Elf_Shdr& symbols,
                      const Dims& offsets) {
    const llvm::StringRef names = checked(object.getStringTableForSymtab(symbols));
    for (const Elf::Elf_Rela& relocation : checked(object.relas(section))) {
      const uint32_t type = relocation.getType(false);
      if (type != llvm::ELF::R_X86_64_PC32 && type != llvm::ELF::R_X86_64_PLT32)
        throw CompilerBug("LLVM made a relocation of type {}", type);
      const Elf::Elf_Sym& symbol = *checked(object.getRelocationSymbol(relocation, &symbols));
      const int64_t place = offsets[section.sh_info] + static_cast<int64_t>(relocation.r_offset);
      if (symbol.isUndefined())
        by_name_.push_back({place, checked(symbol.getName(names)).str(), relocation.r_addend});
      else
        patch(place, offsets[symbol.st_shndx] + static_cast<int64_t>(symbol.st_value) + relocation.r_addend);
    }
  }

  int64_t address_of(const std::string& name) {
    if (const auto found = addresses_.find(name); found != addresses_.end()) return found->second;
    // jmp *2(%rip), padding, and the 8 bytes that it jumps through.
    constexpr uint8_t kStub[16] = {0xff, 0x25, 2, 0, 0, 0, 0xcc, 0xcc};
    const int64_t stub = append(kStub, sizeof kStub);
    image_.imports.push_back({name, stub + 8});
    return addresses_[name] = stub;
  }

  void patch(int64_t place, int64_t target) {
    const auto distance = static_cast<int32_t>(target - place);
    std::memcpy(&image_.bytes[place], &distance, sizeof distance);
  }

  CodeImage image_;
  std::unordered_map<std::string, int64_t> addresses_;
  std::vector<Reference> by_name_;
};

}  // namespace

CodeImage link(std::span<const std::string> objects, const std::string& entry) {
  Linker linker;
  for (const std::string& object : objects) linker.add(checked(Elf::create(object)));
  return linker.finish(entry);
}

}  // namespace treadle
