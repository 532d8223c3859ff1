// What the kernels of a sparse product are written with.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "spgemm/phases.h"
#include "tulle/te/extern.h"

namespace tulle::topi::spgemm {

constexpr DataType kInt64 = DataType::signed_int(64);

/// The parameters of a kernel, by their names.
struct Parameters {
  std::map<std::string, Tensor> tensors;
  std::map<std::string, Expr> sizes;

  bool has(const std::string& name) const { return tensors.count(name) != 0; }
  const Tensor& operator[](const std::string& name) const { return tensors.at(name); }
  const Expr& length(const std::string& name) const { return tensors.at(name).shape()[0]; }
  const Expr& size(const std::string& name) const { return sizes.at(name); }
};

/// A call of a function of vectors and sizes. The arguments given declare its parameters, and it is
/// compiled once for each list of names and types.
class Kernel {
 public:
  using Body = void (*)(StmtBuilder&, const Parameters&);

  Kernel& read(const char* name, const runtime::NDArray& array);
  Kernel& write(const char* name, const runtime::NDArray& array);
  Kernel& size(const char* name, int64_t value);

  /// `name` stands for `body`.
  void run(const std::string& name, const Target& target, Body body) const;

 private:
  std::vector<std::pair<const char*, runtime::NDArray>> inputs_;
  std::vector<std::pair<const char*, runtime::NDArray>> outputs_;
  std::vector<std::pair<const char*, int64_t>> sizes_;
};

/// A variable of a kernel, for the rest of the builder's enclosing block.
class Cell {
 public:
  Cell(StmtBuilder& builder, const std::string& name, DataType type, const Expr& initial)
      : builder_(builder), tensor_(builder.allocate({}, type, name)) {
    set(initial);
  }

  Expr get() const { return tensor_(std::vector<Expr>()); }
  Expr index() const { return to_index(get()); }
  void set(const Expr& value) const { builder_.store(tensor_, {}, value); }
  void add(const Expr& value) const { set(get() + cast(tensor_.dtype(), value)); }

 private:
  StmtBuilder& builder_;
  Tensor tensor_;
};

}  // namespace tulle::topi::spgemm
