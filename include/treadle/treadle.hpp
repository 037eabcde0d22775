// Treadle's C API for C++17, with ownership and exceptions. See treadle.h for what each function does.
#pragma once

#include <iterator>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "treadle.h"

namespace treadle::api {

class Error : public std::runtime_error {
 public:
  explicit Error(treadle_status status) : std::runtime_error(treadle_error()), status_(status) {}

  treadle_status status() const { return status_; }

 private:
  treadle_status status_;
};

// The memory of a std::vector, a std::array or the like.
template <typename Array>
treadle_argument argument(const Array& array) {
  return {std::data(array), std::size(array) * sizeof *std::data(array)};
}

template <typename Array>
treadle_result result(Array& array) {
  return {std::data(array), std::size(array) * sizeof *std::data(array)};
}

class Program {
 public:
  using Options = std::vector<std::string>;

  static Program compile(std::string_view source, const Options& options = {}) {
    treadle_program* program = nullptr;
    check(treadle_compile(source.data(), source.size(), terminated(options).data(), &program));
    return Program(program);
  }

  static Program load(const std::string& path, const Options& options = {}) {
    treadle_program* program = nullptr;
    check(treadle_load(path.c_str(), terminated(options).data(), &program));
    return Program(program);
  }

  void save(const std::string& path) const { check(treadle_save(program_.get(), path.c_str())); }

  std::vector<treadle_array_type> argument_types() const { return types(treadle_argument_type); }
  std::vector<treadle_array_type> result_types() const { return types(treadle_result_type); }

  void run(const std::vector<treadle_argument>& arguments, const std::vector<treadle_result>& results) const {
    check(treadle_run(program_.get(), arguments.data(), arguments.size(), results.data(), results.size()));
  }

 private:
  explicit Program(treadle_program* program) : program_(program, treadle_release) {}

  static void check(treadle_status status) {
    if (status != TREADLE_OK) throw Error(status);
  }

  static std::vector<const char*> terminated(const Options& options) {
    std::vector<const char*> list(options.size() + 1);
    for (size_t i = 0; i < options.size(); ++i) list[i] = options[i].c_str();
    return list;
  }

  std::vector<treadle_array_type> types(decltype(treadle_result_type)* type_at) const {
    std::vector<treadle_array_type> all;
    while (const treadle_array_type* type = type_at(program_.get(), all.size())) all.push_back(*type);
    return all;
  }

  std::shared_ptr<treadle_program> program_;
};

}  // namespace treadle::api
