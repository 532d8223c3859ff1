#include "tulle/te/extern.h"

#include <algorithm>
#include <utility>

#include "ir/verifier.h"
#include "ir/walk.h"
#include "te/operation.h"
#include "tulle/base/error.h"

namespace tulle {
namespace {

std::vector<ir::Piece> to_pieces(const std::vector<Operand>& operands) {
  std::vector<ir::Piece> pieces;
  for (const Operand& operand : operands) {
    if (const auto* tensor = std::get_if<Tensor>(&operand)) pieces.emplace_back(tensor->buffer());
    if (const auto* expr = std::get_if<Expr>(&operand)) pieces.emplace_back(*expr);
    if (const auto* text = std::get_if<std::string>(&operand)) pieces.emplace_back(*text);
  }
  return pieces;
}

bool holds(const std::vector<Tensor>& tensors, const ir::BufferRef& buffer) {
  return std::count(tensors.begin(), tensors.end(), Tensor(buffer)) != 0;
}

}  // namespace

std::vector<Tensor> extern_op(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
                              const Stmt& body, const Label& label) {
  if (outputs.empty()) throw ValueError(label.name, ": an extern needs at least one output");
  const ir::FreeNames used = ir::free_names(body);
  for (const ir::BufferRef& buffer : used.buffers) {
    if (!holds(inputs, buffer) && !holds(outputs, buffer)) {
      throw ValueError(label.name, ": the body uses ", buffer->name,
                       ", which is not among its inputs");
    }
  }
  for (const Expr& variable : used.variables) {
    if (te::as_axis(variable).defined())
      throw ValueError(label.name, ": the body uses the axis ", variable);
  }
  auto node = std::make_shared<te::OperationNode>();
  node->kind = Operation::Kind::kExtern;
  node->label = label;
  node->extern_inputs = inputs;
  node->stand_ins = outputs;
  node->statement = ir::rewrite_stmts(body, [&](const Stmt& stmt) {
    const auto* call = ir::as<ir::CallExtern>(stmt);
    if (call == nullptr) return stmt;
    std::vector<ir::BufferRef> filled;
    for (const ir::Piece& piece : call->list.pieces) {
      const auto* buffer = std::get_if<ir::BufferRef>(&piece);
      if (buffer != nullptr && !holds(inputs, *buffer)) filled.push_back(*buffer);
    }
    return ir::CallExtern::make(call->name, call->arguments(), filled);
  });
  const ir::BufferSet written = ir::written_buffers(node->statement);
  for (const Tensor& input : inputs) {
    if (written.count(input.buffer().get()) != 0) {
      throw ValueError(label.name, ": the body writes its input ", input.name());
    }
  }
  std::vector<std::pair<Shape, DataType>> results;
  for (const Tensor& output : outputs) {
    if (written.count(output.buffer().get()) == 0) {
      throw ValueError(label.name, ": the body never writes output ", results.size());
    }
    results.emplace_back(output.shape(), output.dtype());
  }
  return te::finish_operation(node, results).outputs();
}

Stmt call_packed(const std::string& name, const std::vector<Operand>& arguments) {
  return ir::CallExtern::make(name, to_pieces(arguments));
}

Stmt StmtBuilder::nested(const std::function<void()>& body) {
  std::vector<Entry> outer = std::exchange(block_, {});
  body();
  Stmt result = finish();
  block_ = std::move(outer);
  return result;
}

void StmtBuilder::loop(const std::string& name, const Expr& begin, const Expr& end, LoopKind kind,
                       const std::function<void(const Expr&)>& body) {
  const Expr variable = ir::Variable::make(name);
  append(ir::For::make(variable, to_index(begin), to_index(end), kind,
                       nested([&] { body(variable); })));
}

void StmtBuilder::repeat_while(const Expr& condition, const std::function<void()>& body) {
  append(ir::While::make(cast(DataType::boolean(), condition), nested(body)));
}

void StmtBuilder::when(const Expr& condition, const std::function<void()>& body) {
  append(ir::If::make(cast(DataType::boolean(), condition), nested(body)));
}

Expr StmtBuilder::let(const std::string& name, const Expr& value) {
  Expr variable = ir::Variable::make(name, value.type());
  block_.emplace_back([=](const Stmt& rest) { return ir::Let::make(variable, value, rest); });
  return variable;
}

Tensor StmtBuilder::allocate(const Shape& shape, DataType dtype, const std::string& name) {
  Tensor tensor = placeholder(shape, dtype, name);
  block_.emplace_back(
      [=](const Stmt& rest) { return ir::Allocate::make(tensor.buffer(), tensor.shape(), rest); });
  return tensor;
}

void StmtBuilder::store(const Tensor& tensor, const std::vector<Expr>& subscripts,
                        const Expr& value) {
  const Expr element = tensor(subscripts);
  append(ir::Store::make(tensor.buffer(), element->args, cast(tensor.dtype(), value)));
}

void StmtBuilder::prefetch(const Tensor& tensor, const std::vector<Expr>& subscripts) {
  append(ir::Prefetch::make(tensor.buffer(), tensor(subscripts)->args));
}

void StmtBuilder::append(const Stmt& statement) {
  block_.emplace_back([=](const Stmt& rest) { return ir::Sequence::make({statement, rest}); });
}

void StmtBuilder::require(const Expr& value, const Expr& low, const Expr& high,
                          const std::vector<Operand>& message) {
  std::vector<ir::Piece> pieces = to_pieces(message);
  for (ir::Piece& piece : pieces) {
    if (auto* number = std::get_if<Expr>(&piece)) *number = to_index(*number);
  }
  append(ir::Assert::make(to_index(value), to_index(low), to_index(high), pieces));
}

Stmt StmtBuilder::finish() {
  Stmt rest = ir::no_op();
  for (auto entry = block_.rbegin(); entry != block_.rend(); ++entry) rest = (*entry)(rest);
  block_.clear();
  return rest;
}

}  // namespace tulle
