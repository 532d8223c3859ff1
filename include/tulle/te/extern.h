// Operations whose body is a statement: a call to a registered function, or loops written out.
#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "tulle/te/tensor.h"

namespace tulle {

/// An operation that runs `body`, which reads `inputs` and writes `outputs`. The outputs are
/// placeholders that only `body` uses; the tensors returned stand for them everywhere else.
std::vector<Tensor> extern_op(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
                              const Stmt& body, const Label& label = "extern");

/// A piece of an extern call or of an error message.
using Operand = std::variant<Tensor, Expr, std::string>;

/// Calls the function that is registered as `name` when the built function runs.
Stmt call_packed(const std::string& name, const std::vector<Operand>& arguments);

/// Writes loops that no compute can express, such as those that build a new sparsity pattern.
/// Their subscripts are not checked: guard each loaded one with a `require`.
class StmtBuilder {
 public:
  void loop(const std::string& name, const Expr& begin, const Expr& end, LoopKind kind,
            const std::function<void(const Expr&)>& body);
  /// `condition` is evaluated before each turn, so it must read what `body` writes.
  void repeat_while(const Expr& condition, const std::function<void()>& body);
  void when(const Expr& condition, const std::function<void()>& body);
  /// Evaluates `value` here, and returns a variable for the rest of the enclosing block.
  Expr let(const std::string& name, const Expr& value);
  /// An uninitialised array for the rest of the enclosing block.
  Tensor allocate(const Shape& shape, DataType dtype, const std::string& name);
  void store(const Tensor& tensor, const std::vector<Expr>& subscripts, const Expr& value);
  /// A hint that the element will soon be read. It need not exist.
  void prefetch(const Tensor& tensor, const std::vector<Expr>& subscripts);
  void append(const Stmt& statement);

  /// Makes the call fail with `message` unless low <= value <= high.
  void require(const Expr& value, const Expr& low, const Expr& high,
               const std::vector<Operand>& message);

  Stmt finish();

 private:
  /// Wraps the statements that follow it in its block.
  using Entry = std::function<Stmt(const Stmt& rest)>;

  Stmt nested(const std::function<void()>& body);

  std::vector<Entry> block_;
};

}  // namespace tulle
