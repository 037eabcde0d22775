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

// It lists the replicas of each partition.
Dims read_assignment(pbf_reader assignment) {
  std::vector<Dims> by_replica;
  while (assignment.next(kPartitionDevices, protozero::pbf_wire_type::length_delimited)) {
    size_t replica = 0;
    for (pbf_reader devices = assignment.get_message();
         devices.next(kDeviceIds, protozero::pbf_wire_type::length_delimited);) {
      for (const int64_t id : devices.get_packed_int64()) {
        if (replica == by_replica.size()) by_replica.emplace_back();
        by_replica[replica++].push_back(id);
      }
    }
  }
  Dims ids;
  for (const Dims& partitions : by_replica) ids.insert(ids.end(), partitions.begin(), partitions.end());
  return ids;
}

void read_build_options(pbf_reader build, CompileOptions& options) {
  while (build.next()) {
    switch (build.tag_and_type()) {
      case varint(kDeviceOrdinal): options.local_device = std::max<int64_t>(build.get_int64(), 0); break;
      case varint(kReplicas): options.replicas = build.get_int64(); break;
      case varint(kPartitions): options.partitions = build.get_int64(); break;
      case bytes(kAssignment): options.device_ids = read_assignment(build.get_message()); break;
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
  // From treadle.explain and treadle.profile, with a value that keeps JAX from finding the program in its caches.
  if (key == "treadle_observation") {
    settings.observes = true;
    return;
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

std::string device_assignment(const Dims& device_ids, int64_t replicas) {
  const int64_t partitions = std::ssize(device_ids) / replicas;
  std::string serialized;
  protozero::pbf_writer assignment(serialized);
  assignment.add_int64(kReplicaCount, replicas);
  assignment.add_int64(kPartitionCount, partitions);
  for (int64_t partition = 0; partition < partitions; ++partition) {
    Dims ids(replicas);
    for (int64_t replica = 0; replica < replicas; ++replica)
      ids[replica] = device_ids[replica * partitions + partition];
    protozero::pbf_writer(assignment, kPartitionDevices).add_packed_int64(kDeviceIds, ids.begin(), ids.end());
  }
  return serialized;
}

}  // namespace treadle::pjrt
