// The command line of the linear algebra suites.
#pragma once

#include <string>
#include <vector>

namespace tulle::linalg_test {

struct Options {
  /// A matrix file to use in place of the generated matrices, or empty.
  std::string path;
  double alpha = 1.25;
  double beta = -0.7;
  bool extended = false;
  std::string target = "llvm";
};

/// Throws ValueError for anything that is no option of these suites.
Options parse_options(const std::vector<std::string>& words);

/// Those of this run.
const Options& options();

}  // namespace tulle::linalg_test
