#include "driver/link.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <cstdlib>
#include <iterator>
#include <sstream>

#include "driver/files.h"
#include "runtime/module/file.h"

namespace tulle::driver {
namespace {

using Words = std::vector<std::string>;

struct Architecture {
  const char* cross_compiler;
  const char* cross_packages;
};

constexpr Architecture kX86{"x86_64-linux-gnu-gcc", "gcc-x86-64-linux-gnu libc6-dev-amd64-cross"};
constexpr Architecture kArm{"aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu libc6-dev-arm64-cross"};

#if defined(__x86_64__)
constexpr const Architecture* kHost = &kX86;
#else
constexpr const Architecture* kHost = &kArm;
#endif

const Architecture* architecture_of(const std::string& triple) {
  if (triple.empty()) return kHost;
  return triple.rfind("aarch64", 0) == 0 || triple.rfind("arm64", 0) == 0 ? &kArm : &kX86;
}

/// $CC is the path of a program, or words such as "ccache gcc".
Words compiler_of_environment() {
  const char* text = std::getenv("CC");
  if (text == nullptr) return {};
  if (std::string_view(text).find('/') != std::string::npos && access(text, X_OK) == 0) {
    return {text};
  }
  std::istringstream words(text);
  return {std::istream_iterator<std::string>(words), {}};
}

/// Keeps a compiler from reading a file's name as an option or as a file of options.
std::string as_operand(const std::string& path) {
  return path.rfind('-', 0) == 0 || path.rfind('@', 0) == 0 ? "./" + path : path;
}

struct Outcome {
  bool found = true;
  /// Empty after a success.
  std::string failure;
};

Outcome run(Words command) {
  std::vector<char*> words;
  for (std::string& word : command) {
    runtime::check_no_nul(word, "an argument for the C compiler");
    words.push_back(word.data());
  }
  words.push_back(nullptr);

  const TemporaryFolder folder;
  const std::string log = folder.add("log", "");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    return {error != ENOENT, concat("cannot run the C compiler '", command[0],
                                    "': ", std::generic_category().message(error))};
  }
  // A host that ignores SIGCHLD gets no status. A failure then shows as a missing output.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status == 0) return {};
  return {true, concat("the C compiler '", command[0], "' failed:\n", read_file(log))};
}

}  // namespace

void link_shared(const std::string& output, const std::vector<std::string>& inputs,
                 const std::string& triple, const LinkOptions& options) {
  Words arguments = {"-shared", "-fPIC", "-o", as_operand(output)};
  for (const std::string& input : inputs) arguments.push_back(as_operand(input));
  arguments.insert(arguments.end(), options.options.begin(), options.options.end());
  const auto link_with = [&arguments](Words command) {
    command.insert(command.end(), arguments.begin(), arguments.end());
    return run(std::move(command));
  };

  const Architecture* architecture = architecture_of(triple);
  const bool cross = architecture != kHost;
  const Words chosen =
      options.compiler.empty() ? compiler_of_environment() : Words{options.compiler};
  Outcome outcome{false, "there is no C compiler to link with"};
  if (!chosen.empty()) outcome = link_with(chosen);
  if (outcome.failure.empty()) return;

  // $CC is often set for this machine alone, so a cross compiler gets its turn after it.
  if (options.compiler.empty() && (cross || chosen.empty())) {
    for (const std::string& name :
         cross ? Words{architecture->cross_compiler} : Words{"cc", "gcc", "clang"}) {
      const Outcome next = link_with({name});
      if (!next.found) continue;
      if (next.failure.empty()) return;
      outcome = next;
      break;
    }
  }
  if (outcome.found && !cross) throw OSError(outcome.failure);
  throw OSError(outcome.failure, outcome.found ? "" : ". ", "Linking",
                cross ? " for " + triple : "", " needs ",
                cross ? architecture->cross_compiler : "cc", " (on Debian and Ubuntu: apt install ",
                cross ? architecture->cross_packages : "gcc libc6-dev",
                "), or another compiler named in CC");
}

}  // namespace tulle::driver
