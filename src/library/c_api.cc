// Implements include/treadle/treadle.h.
#include "cli/values.h"
#include "compiler/compiler.h"
#include "runtime/devices/whole_arrays.h"
#include "runtime/embedding.h"
#include "runtime/stored_format.h"
#include "support/files.h"
#include "treadle/treadle.h"

struct treadle_program {
  treadle::PortableProgram portable;
  treadle::Settings settings;
  std::unique_ptr<treadle::Executable> executable;
  treadle::Signature whole;
  std::vector<treadle_array_type> arguments, results;
};

namespace treadle {
namespace {

static_assert(TREADLE_INVALID_INPUT == 1 + static_cast<int>(ErrorKind::InvalidInput) &&
              TREADLE_BUG == 1 + static_cast<int>(ErrorKind::Bug));

treadle_status guarded(FunctionRef<void()> work) { return static_cast<treadle_status>(status_of(work)); }

template <typename T>
T* not_null(T* pointer, std::string_view name) {
  if (!pointer) throw InvalidInput("'{}' is null", name);
  return pointer;
}

void apply_option(std::string_view option, treadle_program& program) {
  const size_t equals = option.find('=');
  if (equals == std::string_view::npos) throw InvalidInput("the option '{}' must be written NAME=VALUE", option);
  const std::string_view name = option.substr(0, equals), value = option.substr(equals + 1);
  if (name == "function") {
    program.portable.function = value;
  } else if (name == "input") {
    for (const cli::Input& input : cli::parse_inputs({std::string(value)}, {}, "the option input"))
      program.portable.argument_types.push_back(input.type);
  } else {
    program.settings.set(name, value);
  }
}

std::unique_ptr<Executable> load_stored(treadle_program& program) {
  if (!program.portable.function.empty() || !program.portable.argument_types.empty())
    throw InvalidInput("an executable's function and sizes were fixed when it was compiled; leave out those options");
  const StoredProgram stored = StoredProgram::parse(program.portable.source);
  program.portable = stored.portable;
  program.settings = stored.settings_under(program.settings);
  return compile(stored, program.settings);
}

std::vector<treadle_array_type> describe(std::span<const TensorType> types) {
  std::vector<treadle_array_type> described;
  for (const TensorType& type : types) {
    const char* name = info(type.element).name.data();  // NOLINT(*-stringview-data-usage): it is a literal.
    described.push_back({name, type.dims.size(), type.dims.data(), static_cast<size_t>(type.bytes())});
  }
  return described;
}

treadle_status make_program(FunctionRef<PortableProgram()> read, const char* const* options, treadle_program** made) {
  return guarded([&] {
    *not_null(made, "program") = nullptr;
    treadle_program program{read(), Settings::from_environment()};
    for (; options && *options; ++options) apply_option(*options, program);
    program.executable =
        is_stored_program(program.portable.source) ? load_stored(program) : compile(program.portable, program.settings);
    program.whole = on_whole_arrays(program.executable->signature());
    program.arguments = describe(program.whole.arguments);
    program.results = describe(program.whole.results);
    *made = new treadle_program(std::move(program));
  });
}

template <typename Array>
auto addresses_of(const Array* arrays, size_t count, std::span<const TensorType> types, std::string_view role) {
  if (count != types.size()) throw InvalidInput("the program has {} {}s, but got {}", types.size(), role, count);
  std::vector<decltype(Array::data)> addresses(count);
  for (size_t i = 0; i < count; ++i) {
    if (not_null(arrays, role)[i].bytes != types[i].bytes())
      throw InvalidInput("{} {} is {}, of {} bytes, but got {}", role, i, types[i], types[i].bytes(), arrays[i].bytes);
    addresses[i] = arrays[i].data;
  }
  return addresses;
}

}  // namespace
}  // namespace treadle

using namespace treadle;

const char* treadle_version() { return TREADLE_VERSION; }

const char* treadle_error() { return last_error(); }

treadle_status treadle_compile(const void* source, size_t bytes, const char* const* options,
                               treadle_program** program) {
  return make_program([&] { return PortableProgram{{static_cast<const char*>(not_null(source, "source")), bytes}}; },
                      options, program);
}

treadle_status treadle_load(const char* path, const char* const* options, treadle_program** program) {
  return make_program([&] { return PortableProgram{read_file(not_null(path, "path")), display_name(path)}; }, options,
                      program);
}

treadle_status treadle_save(const treadle_program* program, const char* path) {
  return guarded([&] {
    not_null(program, "program");
    write_file(not_null(path, "path"), store(program->portable, program->settings, *program->executable));
  });
}

void treadle_release(treadle_program* program) { delete program; }

size_t treadle_argument_count(const treadle_program* program) { return program ? program->arguments.size() : 0; }

size_t treadle_result_count(const treadle_program* program) { return program ? program->results.size() : 0; }

const treadle_array_type* treadle_argument_type(const treadle_program* program, size_t position) {
  return position < treadle_argument_count(program) ? &program->arguments[position] : nullptr;
}

const treadle_array_type* treadle_result_type(const treadle_program* program, size_t position) {
  return position < treadle_result_count(program) ? &program->results[position] : nullptr;
}

treadle_status treadle_run(const treadle_program* program, const treadle_argument* arguments, size_t argument_count,
                           const treadle_result* results, size_t result_count) {
  return guarded([&] {
    const Signature& whole = not_null(program, "program")->whole;
    const auto inputs = addresses_of(arguments, argument_count, whole.arguments, "argument");
    const auto outputs = addresses_of(results, result_count, whole.results, "result");
    run_in_callers_memory(*program->executable, inputs.data(), outputs.data());
  });
}
