// Runs written-out loops on arrays. Each kernel is compiled once, for arrays of any lengths.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "tulle/base/target.h"
#include "tulle/runtime/ndarray.h"
#include "tulle/te/extern.h"

namespace tulle::topi {

/// The parameters of a kernel, by their names. Every length of every tensor is a variable.
struct Parameters {
  std::map<std::string, Tensor> tensors;
  std::map<std::string, Expr> sizes;

  bool has(const std::string& name) const { return tensors.count(name) != 0; }
  const Tensor& operator[](const std::string& name) const { return tensors.at(name); }
  const Expr& length(const std::string& name) const { return tensors.at(name).shape()[0]; }
  const Expr& size(const std::string& name) const { return sizes.at(name); }
};

/// A call of a function of compact arrays and sizes. The arguments given declare its parameters,
/// and it is compiled once for each list of names, types and ranks.
class LoopKernel {
 public:
  using Body = std::function<void(StmtBuilder&, const Parameters&)>;

  LoopKernel& read(std::string name, const runtime::NDArray& array);
  LoopKernel& write(std::string name, const runtime::NDArray& array);
  LoopKernel& size(std::string name, int64_t value);

  /// `name` and `variant` stand for `body`, which owns its captures. `target` is from
  /// matrix::unchecked_target.
  void run(const std::string& name, const Target& target, const Body& body,
           const std::string& variant = {}) const;

 private:
  std::vector<std::pair<std::string, runtime::NDArray>> inputs_;
  std::vector<std::pair<std::string, runtime::NDArray>> outputs_;
  std::vector<std::pair<std::string, int64_t>> sizes_;
};

}  // namespace tulle::topi
