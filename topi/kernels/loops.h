// Kernels whose loops are written out. Each is compiled once, for arrays of any lengths.
#pragma once

#include "launcher.h"
#include "tulle/runtime/ndarray.h"
#include "tulle/te/extern.h"

namespace tulle::topi {

/// What the loops are written with. Every length of every tensor is a variable.
struct Frame {
  StmtBuilder& builder;
  const Target& target;
  std::map<std::string, Tensor> tensors;
  std::map<std::string, Expr> sizes;

  bool has(const std::string& name) const { return tensors.count(name) != 0; }
  const Tensor& operator[](const std::string& name) const { return tensors.at(name); }
  const Expr& length(const std::string& name) const { return tensors.at(name).shape()[0]; }
  const Expr& size(const std::string& name) const { return sizes.at(name); }

  /// One loop that takes its steps in order.
  void serial(const Expr& begin, const Expr& end,
              const std::function<void(const Expr&)>& body) const;
  /// One parallel loop from 0 to `count`.
  void for_each(const Expr& count, const std::function<void(const Expr&)>& body) const;
  /// The same, where a CPU has so many `tasks`, each of which calls `prepare` for its workspace.
  void for_each_in_tasks(const Expr& count, const Expr& tasks, const std::function<void()>& prepare,
                         const std::function<void(const Expr&)>& body) const;
  /// For a loop that is `at` one of `names`, each of which names a row of a matrix. A CPU then
  /// starts to fetch the offsets of a later row, and the start of a nearer one in each of `arrays`.
  void prefetch_rows(const Tensor& names, const Expr& at, const Tensor& indptr,
                     const std::vector<Tensor>& arrays) const;
  /// Calls `body` with the subscripts of each element, in parallel.
  void for_each_element(const Tensor& tensor,
                        const std::function<void(const std::vector<Expr>&)>& body) const;
  /// Calls `body(row, position)` for each entry of a matrix, in parallel.
  void for_each_entry(const Tensor& indptr, const Expr& entries,
                      const std::function<void(const Expr&, const Expr&)>& body) const;
};

/// A call of a function of compact arrays and sizes. The arguments given declare its parameters, by
/// name. Subscripts are not checked.
class Loops {
 public:
  Loops& read(std::string name, const runtime::NDArray& array);
  Loops& write(std::string name, const runtime::NDArray& array);
  Loops& size(std::string name, int64_t value);

  /// Runs what `body` writes for these parameters, as `compiled` has them.
  template <typename... Parameters>
  void run(const Target& target, const std::string& name, void (*body)(const Frame&, Parameters...),
           const std::decay_t<Parameters>&... parameters) const {
    if (!writes_nothing()) call(compile(target, name, body, parameters...));
  }

  /// For a caller that runs it with other sizes. It takes `arrays`, and then those.
  template <typename... Parameters>
  const runtime::Function& compile(const Target& target, const std::string& name,
                                   void (*body)(const Frame&, Parameters...),
                                   const std::decay_t<Parameters>&... parameters) const {
    return compiled(target, define<Parameters...>, outline_, name, body, parameters...);
  }
  /// They last as long as this object.
  std::vector<runtime::Value> arrays() const;

 private:
  /// The name, the type and the rank of each array.
  using Declared = std::vector<std::tuple<std::string, DataType, int>>;
  /// The inputs, the outputs and the names of the sizes.
  using Outline = std::tuple<Declared, Declared, std::vector<std::string>>;

  static Kernel written(const Target& target, const Outline& outline, const std::string& name,
                        const std::function<void(const Frame&)>& body);

  template <typename... Parameters>
  static Kernel define(const Target& target, const Outline& outline, const std::string& name,
                       void (*body)(const Frame&, Parameters...), Parameters... parameters) {
    return written(target, outline, name, [&](const Frame& frame) { body(frame, parameters...); });
  }

  bool writes_nothing() const;
  void call(const runtime::Function& function) const;

  Outline outline_;
  std::vector<runtime::NDArray> inputs_;
  std::vector<runtime::NDArray> outputs_;
  std::vector<int64_t> sizes_;
};

}  // namespace tulle::topi
