// The suites Blas1, Blas2, Blas3, Conversion, Solvers and Utils.
// docs/internals/developing.md describes them.
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <iostream>
#include <limits>

#include "linalg/examples.h"
#include "linalg/options.h"
#include "tulle/base/error.h"
#include "tulle/driver/build.h"

namespace tulle::linalg_test {
namespace {

constexpr const char* kUsage =
    "Usage: test_linalg [--path FILE] [--alpha NUMBER] [--beta NUMBER] [--extended]\n"
    "                   [--target TARGET] [GOOGLETEST OPTION...]\n";
constexpr int kBadUsage = 2;
constexpr int kSkipped = 77;

Options chosen;

double parse_factor(const std::string& flag, const std::string& text) {
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0' || !(std::abs(number) <= std::numeric_limits<float>::max()))
    throw ValueError(flag, " must be a number in the range of float, but is '", text, "'");
  return number;
}

/// Why the target cannot run here, or "".
std::string obstacle() {
  const Target target = make_target(chosen.target);
  if (!is_built_with(target.kind)) return "Tulle was built without it";
  if (!device().exists()) return "there is no GPU, and the emulator is not on the library path";
  if (!target.uses("cusparse")) return "";
  try {
    const DataType type = DataType::floating(32);
    on_target(compress("one", 1, {{{0, 1.0}}}), type)
        .matmul(topi::Side::kLeft, to_device({1}, type));
  } catch (const OSError& error) {
    return error.what();
  }
  return "";
}

int run(const std::vector<std::string>& words) {
  try {
    chosen = parse_options(words);
    if (const std::string reason = obstacle(); !reason.empty()) {
      std::cout << "Skipped the target " << chosen.target << ": " << reason << "\n";
      return kSkipped;
    }
    examples(DataType::floating(32));  // A bad file ends the run here.
  } catch (const Error& error) {
    std::cerr << "test_linalg: " << error.what() << "\n" << kUsage;
    return kBadUsage;
  }
  return RUN_ALL_TESTS();
}

}  // namespace

Options parse_options(const std::vector<std::string>& words) {
  Options result;
  for (size_t i = 0; i < words.size(); ++i) {
    const size_t equals = words[i].find('=');
    const std::string flag = words[i].substr(0, equals);
    const auto value = [&] {
      std::string text;
      if (equals != std::string::npos) {
        text = words[i].substr(equals + 1);
      } else if (i + 1 < words.size()) {
        text = words[++i];
      }
      if (text.empty()) throw ValueError(flag, " needs a value");
      return text;
    };
    if (words[i] == "--extended") {
      result.extended = true;
    } else if (flag == "--path") {
      result.path = value();
    } else if (flag == "--target") {
      result.target = value();
    } else if (flag == "--alpha" || flag == "--beta") {
      (flag == "--alpha" ? result.alpha : result.beta) = parse_factor(flag, value());
    } else {
      throw ValueError("there is no option '", words[i], "'");
    }
  }
  return result;
}

const Options& options() { return chosen; }

}  // namespace tulle::linalg_test

int main(int count, char** words) {
  testing::InitGoogleTest(&count, words);
  if (count == 2 && std::string(words[1]) == "--help") {
    std::cout << "\n" << tulle::linalg_test::kUsage;
    return 0;
  }
  return tulle::linalg_test::run({words + 1, words + count});
}
