#include "compiler/exported_library.h"
#include "runtime/devices/whole_arrays.h"

namespace treadle {
namespace {

constexpr std::string_view kTemplate = R"(/* Made by Treadle {version} for {file}. */
#ifndef {macro}_H
#define {macro}_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How many values of its C type each array has. Arrays are dense and row-major. */
{lengths}
#ifdef __cplusplus
extern "C" {{
#endif

/* Runs the program and returns 0, or else {prefix}_error says why not. Arguments are left unchanged, and no result may
   overlap another array. Several threads may call it at once. */
int {prefix}_call(const void* const* arguments, void* const* results);
/* The message of this thread's last failure. */
const char* {prefix}_error(void);

#ifdef __cplusplus
}}
#endif

/* {prefix}_call, with types. */
static inline int {prefix}_run({parameters}) {{
  const void* const arguments[] = {{{arguments}NULL}};
  void* const results[] = {{{results}NULL}};
  return {prefix}_call(arguments, results);
}}

#endif
)";

// A complex number is two of these, and a type that C lacks is its bits.
std::string c_type(ElementType element) {
  using enum ElementType;
  const ElementType part = real_type(element);
  if (part == F32) return "float";
  if (part == F64) return "double";
  if (part == Bool) return "bool";
  return fmt::format("{}int{}_t", is(part, kSigned) && bit_width(part) >= 8 ? "" : "u", 8 * byte_width(part));
}

std::string upper_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::toupper(letter));
  return text;
}

}  // namespace

std::string c_header(const Signature& signature, const LibraryNames& names) {
  const Signature whole = on_whole_arrays(signature);
  std::string lengths;
  std::vector<std::string> parameters;
  // Gives the list of their names.
  const auto declare = [&](std::span<const TensorType> types, std::string_view role, std::string_view qualifier) {
    std::string list;
    for (size_t i = 0; i < types.size(); ++i) {
      const std::string name = fmt::format("{}{}", role, i);
      lengths += fmt::format("#define {}_LENGTH {} /* {} */\n", upper_case(names.prefix + "_" + name),
                             types[i].bytes() / byte_width(real_type(types[i].element)), types[i]);
      parameters.push_back(fmt::format("{}{}* {}", qualifier, c_type(types[i].element), name));
      list += name + ", ";
    }
    return list;
  };
  const std::string arguments = declare(whole.arguments, "argument", "const ");
  const std::string results = declare(whole.results, "result", "");
  if (parameters.empty()) parameters = {"void"};
  return fmt::format(kTemplate, fmt::arg("version", TREADLE_VERSION), fmt::arg("file", names.file),
                     fmt::arg("macro", upper_case(names.prefix)), fmt::arg("prefix", names.prefix),
                     fmt::arg("lengths", lengths),
                     fmt::arg("parameters", fmt::format("{}", fmt::join(parameters, ", "))),
                     fmt::arg("arguments", arguments), fmt::arg("results", results));
}

}  // namespace treadle
