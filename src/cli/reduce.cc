#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>

#include "cli/program.h"
#include "diagnose/shrink.h"
#include "diagnose/stablehlo_writer.h"
#include "graph/builder.h"
#include "support/files.h"

namespace treadle::cli {
namespace {

std::string replaced(std::string text, std::string_view old, std::string_view replacement) {
  for (size_t at = text.find(old); at != std::string::npos; at = text.find(old, at + replacement.size()))
    text.replace(at, old.size(), replacement);
  return text;
}

// The user's command, which judges one candidate after another.
class Judge {
 public:
  explicit Judge(const std::string& command) {
    std::error_code error;
    folder_ = std::filesystem::temp_directory_path(error) / "treadle-reduce-XXXXXX";
    if (error || !mkdtemp(folder_.data())) throw ResourceExhausted("cannot make the folder {}; check TMPDIR", folder_);
    file_ = folder_ + "/candidate.mlir";
    command_ = replaced(command, "{}", "'" + replaced(file_, "'", "'\\''") + "'");
    current_ = this;
    if (std::signal(SIGINT, clean_up_and_end) == SIG_IGN) std::signal(SIGINT, SIG_IGN);
  }
  Judge(const Judge&) = delete;
  ~Judge() {
    current_ = nullptr;

    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  // As a shell reports it.
  int exit_status(std::string_view program) const {
    write_file(file_, program);
    const char* const arguments[] = {"sh", "-c", command_.c_str(), nullptr};
    posix_spawn_file_actions_t silence;
    posix_spawn_file_actions_init(&silence);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
      posix_spawn_file_actions_addopen(&silence, stream, "/dev/null", O_RDWR, 0);
    // This process ignores these signals, and the command must not inherit that.
    sigset_t restored;
    sigemptyset(&restored);
    for (const int number : {SIGPIPE, SIGXFSZ}) sigaddset(&restored, number);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &restored);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    pid_t child = 0;
    int status = posix_spawn(&child, "/bin/sh", &silence, &attributes, const_cast<char**>(arguments), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&silence);
    if (status != 0 || waitpid(child, &status, 0) != child) throw ResourceExhausted("cannot run the command");
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }

 private:
  static void clean_up_and_end(int number) {
    if (const Judge* judge = current_) {
      unlink(judge->file_.c_str());
      rmdir(judge->folder_.c_str());
    }
    std::signal(number, SIG_DFL);
    raise(number);
  }

  static inline std::atomic<const Judge*> current_;

  std::string folder_, file_, command_;
};

// The barrier keeps the compiler from folding the values, which it could not have done with arguments.
Module with_values_inside(const Example& example) {
  Builder builder;
  Values values;
  for (const Tensor& argument : example.arguments) values.push_back(builder.constant(argument));
  if (!values.empty()) values = builder.add(op::Barrier{}, values, {});
  return {example.module.name, builder.finish(builder.inline_graph(*example.module.main, values))};
}

class Reduce : public Command {
 public:
  void declare(Flags& flags) override {
    program_.declare(flags);
    flags.text("--while", "A shell command that exits 0 as long as the program in {} shows the problem", command_);
    flags.text("-o", "The file to write; by default, standard output", output_);
  }

  ExitStatus run() override {
    if (command_.find("{}") == std::string::npos)
      throw InvalidInput("give --while a command with {{}} for the file, as in 'treadle compile {{}}; test $? = 3'");
    return program_.load([&](const Module& module) {
      if (module.placement.devices > 1)
        throw Unsupported("the program is for {} devices, and reduce takes only one", module.placement.devices);
      holds_values_ = program_.has_values() || module.main->parameters().empty();
      reduce({module, holds_values_ ? program_.arguments() : std::vector<Tensor>()});
      return ExitStatus::Success;
    });
  }

 private:
  std::string text_of(const Example& example) const {
    return to_stablehlo(holds_values_ ? with_values_inside(example) : example.module);
  }

  void reduce(const Example& whole) const {
    const Judge judge(command_);
    if (const int status = judge.exit_status(text_of(whole)); status != 0)
      throw InvalidInput("the command must exit 0 on the whole program, as Treadle writes it, but it exits {}", status);
    int runs = 1;
    const Example smallest = shrink(whole, Cuts::Any, [&](const Example& candidate) {
      const std::string text = text_of(candidate);
      ++runs;
      if (judge.exit_status(text) != 0) return false;
      if (output_ != "-") write_file(output_, text);  // So that Ctrl-C loses nothing.
      if (isatty(STDERR_FILENO)) fmt::print(stderr, "{} ops\n", count_ops(*candidate.module.main));
      return true;
    });
    write_file(output_, text_of(smallest));
    fmt::print(stderr, "reduced {} ops to {}, in {} runs of the command\n", count_ops(*whole.module.main),
               count_ops(*smallest.module.main), runs);
  }

  Program program_;
  std::string command_, output_ = "-";
  bool holds_values_ = false;
};

}  // namespace

std::unique_ptr<Command> reduce_command() { return std::make_unique<Reduce>(); }

}  // namespace treadle::cli
