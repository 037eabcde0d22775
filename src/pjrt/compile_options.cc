#include "pjrt/compile_options.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "support/error.h"

namespace treadle::pjrt {
namespace {

using protozero::pbf_reader;
using protozero::tag_and_type;

constexpr uint32_t varint(uint32_t field) { return tag_and_type(field, protozero::pbf_wire_type::varint); }
constexpr uint32_t bytes(uint32_t field) { return tag_and_type(field, protozero::pbf_wire_type::length_delimited); }
constexpr uint32_t fixed64(uint32_t field) { return tag_and_type(field, protozero::pbf_wire_type::fixed64); }

// Field numbers, by message.
enum OptionsField { kBuildOptions = 3, kOverrides = 7 };
enum BuildField { kDeviceOrdinal = 1, kReplicas = 4, kPartitions = 5, kAssignment = 9 };
enum AssignmentField { kReplicaCount = 1, kPartitionCount = 2, kPartitionDevices = 3 };
enum DevicesField { kDeviceIds = 1 };
enum EntryField { kKey = 1, kValue = 2 };
enum ValueField { kString = 1, kBool = 2, kInteger = 3, kDouble = 4 };

void read_assignment(pbf_reader assignment, CompileOptions& options) {
  if (!assignment.next(kPartitionDevices, protozero::pbf_wire_type::length_delimited)) return;
  pbf_reader devices = assignment.get_message();
  if (!devices.next(kDeviceIds, protozero::pbf_wire_type::length_delimited)) return;
  if (const auto ids = devices.get_packed_int64(); !ids.empty()) options.device = ids.front();
}

void read_build_options(pbf_reader build, CompileOptions& options) {
  while (build.next()) {
    switch (build.tag_and_type()) {
      case varint(kDeviceOrdinal): options.device = std::max<int64_t>(build.get_int64(), 0); break;
      case varint(kReplicas): options.replicas = build.get_int64(); break;
      case varint(kPartitions): options.partitions = build.get_int64(); break;
      case bytes(kAssignment): read_assignment(build.get_message(), options); break;
      default: build.skip();
    }
  }
}

std::string value_as_text(pbf_reader value) {
  while (value.next()) {
    switch (value.tag_and_type()) {
      case bytes(kString): return value.get_string();
      case varint(kBool):
      case varint(kInteger): return fmt::to_string(value.get_int64());
      case fixed64(kDouble): return fmt::to_string(value.get_double());
      default: value.skip();
    }
  }
  return {};
}

void read_override(pbf_reader entry, Settings& settings) {
  constexpr std::string_view kPrefix = "treadle_";
  std::string key;
  std::string value;
  while (entry.next()) {
    switch (entry.tag_and_type()) {
      case bytes(kKey): key = entry.get_string(); break;
      case bytes(kValue): value = value_as_text(entry.get_message()); break;
      default: entry.skip();
    }
  }
  if (key.starts_with(kPrefix)) return settings.set(key.substr(kPrefix.size()), value);
  // Scripts that tune XLA run unchanged.
  if (key.starts_with("xla_")) return;
  throw InvalidInput("No such compile option: '{}'. Treadle's begin with '{}'", key, kPrefix);
}

}  // namespace

CompileOptions parse_compile_options(std::string_view serialized) {
  CompileOptions options{Settings::from_environment()};
  try {
    for (pbf_reader message(serialized.data(), serialized.size()); message.next();) {
      switch (message.tag_and_type()) {
        case bytes(kBuildOptions): read_build_options(message.get_message(), options); break;
        case bytes(kOverrides): read_override(message.get_message(), options.settings); break;
        default: message.skip();
      }
    }
  } catch (const protozero::exception& error) {
    throw InvalidInput("the compile options are not a valid protocol buffer: {}", error.what());
  }
  return options;
}

std::string device_assignment(int64_t device) {
  std::string serialized;
  protozero::pbf_writer assignment(serialized);
  assignment.add_int32(kReplicaCount, 1);
  assignment.add_int32(kPartitionCount, 1);
  protozero::pbf_writer(assignment, kPartitionDevices).add_packed_int64(kDeviceIds, &device, &device + 1);
  return serialized;
}

}  // namespace treadle::pjrt
