#include "compiler/settings.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <mutex>

#include "codegen/cpu.h"
#include "support/error.h"
#include "support/spelling.h"

namespace treadle {
namespace {

constexpr std::string_view kNames[] = {"target",        "cpu",  "target_features", "strict",
                                       "check_kernels", "dump", "cache",           "cache_megabytes"};
constexpr std::string_view kTargets[] = {"cpu",    "interpreter", "sm_80",     "sm_90",
                                         "gfx942", "gfx950",      "sim-sm_90", "sim-gfx942"};

std::string transformed(std::string_view text, int (*change)(int)) {
  std::string result(text);
  for (char& letter : result) letter = static_cast<char>(change(static_cast<unsigned char>(letter)));
  return result;
}

bool parse_switch(std::string_view name, std::string_view value) {
  const std::string word = transformed(value, std::tolower);
  if (word == "1" || word == "true" || word == "on" || word == "yes") return true;
  if (word == "0" || word == "false" || word == "off" || word == "no") return false;
  throw InvalidInput("the setting {} is '{}'; use 1 or 0", name, value);
}

int parse_count(std::string_view name, std::string_view value) {
  int count = 0;
  if (std::from_chars(value.begin(), value.end(), count).ptr != value.end() || count < 1)
    throw InvalidInput("the setting {} is '{}'; use a positive number", name, value);
  return count;
}

uint32_t bit_of(std::string_view name) { return 1U << (std::ranges::find(kNames, name) - kNames); }

// Not an error, since the variable may be meant for another version, or for a script.
void print_misspelt_variables() {
  constexpr std::string_view kPrefix = "TREADLE_";
  constexpr size_t kMostSlips = 2;
  std::vector<std::string> known = {"THREADS", "DEVICES", "PERF_MAP"};
  for (const std::string_view name : kNames) known.push_back(transformed(name, std::toupper));
  for (char** entry = environ; *entry; ++entry) {
    std::string_view name = *entry;
    if (!name.starts_with(kPrefix)) continue;
    name = name.substr(0, name.find('=')).substr(kPrefix.size());
    if (const std::string_view meant = nearest(name, known); meant != name && edit_distance(name, meant) <= kMostSlips)
      fmt::print(stderr, "treadle: warning: {0}{1} has no effect; the nearest variable is {0}{2}\n", kPrefix, name,
                 meant);
  }
}

}  // namespace

void warn_of_misspelt_variables() {
  static std::once_flag warned;
  std::call_once(warned, print_misspelt_variables);
}

Settings Settings::from_environment() {
  warn_of_misspelt_variables();
  Settings settings;
  for (std::string_view name : kNames) {
    const std::string variable = "TREADLE_" + transformed(name, std::toupper);
    const char* value = std::getenv(variable.c_str());
    try {
      if (value && *value) settings.set(name, value);
    } catch (const InvalidInput& error) {
      throw InvalidInput("{}: {}", variable, error.what());
    }
  }
  return settings;
}

void Settings::set(std::string_view name, std::string_view value) {
  if (name == "target") {
    if (std::ranges::count(kTargets, value) == 0)
      throw InvalidInput("unknown target '{}'; the nearest is '{}', and the targets are {}", value,
                         nearest(value, kTargets), fmt::join(kTargets, ", "));
    target = value;
  } else if (name == "cpu") {
    named_cpu(value);
    cpu = value;
  } else if (name == "target_features") {
    if (!value.empty()) named_cpu(cpu, value);
    target_features = value;
  } else if (name == "strict") {
    strict = parse_switch(name, value);
  } else if (name == "check_kernels") {
    check_kernels = parse_switch(name, value);
  } else if (name == "dump") {
    dump = value;
  } else if (name == "cache") {
    cache = value == "0" ? "" : value;
  } else if (name == "cache_megabytes") {
    cache_megabytes = parse_count(name, value);
  } else {
    throw InvalidInput("unknown setting '{}'; the nearest is '{}', and the settings are {}", name,
                       nearest(name, kNames), fmt::join(kNames, ", "));
  }
  given |= bit_of(name);
}

bool Settings::is_given(std::string_view name) const { return (given & bit_of(name)) != 0; }

std::span<const std::string_view> target_names() { return kTargets; }

}  // namespace treadle
