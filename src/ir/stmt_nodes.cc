#include <dmlc/logging.h>

#include <algorithm>
#include <utility>

#include "ir/nodes.h"
#include "tulle/base/process.h"

namespace tulle::ir {
namespace {

template <typename Node>
Stmt finish(Node node, std::vector<Expr> exprs, std::vector<Stmt> stmts = {}) {
  for (const Expr& expr : exprs) CHECK(expr.defined());
  for (const Stmt& stmt : stmts) CHECK(stmt.defined());
  node.kind = Node::kKind;
  node.exprs = std::move(exprs);
  node.stmts = std::move(stmts);
  return Stmt(std::make_shared<const Node>(std::move(node)));
}

/// Moves the expressions of `pieces` to the end of `exprs`.
PieceList extract(const std::vector<Piece>& pieces, std::vector<Expr>& exprs) {
  PieceList list{pieces};
  for (Piece& piece : list.pieces) {
    if (auto* expr = std::get_if<Expr>(&piece)) exprs.push_back(std::exchange(*expr, Expr()));
  }
  return list;
}

template <typename Handle>
bool identical(const std::vector<Handle>& a, const std::vector<Handle>& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const Handle& x, const Handle& y) { return x.same_as(y); });
}

}  // namespace

std::vector<Piece> PieceList::resolve(const std::vector<Expr>& exprs, size_t first) const {
  std::vector<Piece> resolved = pieces;
  for (Piece& piece : resolved) {
    if (std::holds_alternative<Expr>(piece)) piece = exprs[first++];
  }
  return resolved;
}

Stmt For::make(Expr variable, Expr begin, Expr end, LoopKind kind, Stmt body) {
  CHECK(as<Variable>(variable));
  for (const Expr& part : {variable, begin, end}) CHECK_EQ(part.type(), DataType::index());
  For node;
  node.variable = std::move(variable);
  node.loop_kind = kind;
  return finish(std::move(node), {std::move(begin), std::move(end)}, {std::move(body)});
}

Stmt While::make(Expr condition, Stmt body) {
  CHECK_EQ(condition.type(), DataType::boolean());
  return finish(While{}, {std::move(condition)}, {std::move(body)});
}

Stmt If::make(Expr condition, Stmt then_case, Stmt else_case) {
  CHECK_EQ(condition.type(), DataType::boolean());
  return finish(If{}, {std::move(condition)},
                {std::move(then_case), else_case.defined() ? std::move(else_case) : no_op()});
}

Stmt Let::make(Expr variable, Expr value, Stmt body) {
  CHECK(as<Variable>(variable));
  CHECK_EQ(variable.type(), value.type()) << variable;
  Let node;
  node.variable = std::move(variable);
  return finish(std::move(node), {std::move(value)}, {std::move(body)});
}

Stmt Store::make(BufferRef buffer, const std::vector<Expr>& subscripts, Expr value, Expr mask) {
  const int lanes = value.type().lanes;
  CHECK_EQ(value.type().element(), buffer->dtype) << buffer->name;
  std::vector<Expr> exprs{std::move(value)};
  for (const Expr& subscript : subscripts) {
    CHECK_EQ(subscript.type(), DataType::index().with_lanes(lanes)) << buffer->name;
    exprs.push_back(subscript);
  }
  Store node;
  node.buffer = std::move(buffer);
  if (mask.defined()) {
    CHECK_EQ(mask.type(), DataType::boolean().with_lanes(lanes));
    node.masked = true;
    exprs.push_back(std::move(mask));
  }
  return finish(std::move(node), std::move(exprs));
}

Stmt Allocate::make(BufferRef buffer, std::vector<Expr> extents, Stmt body, Team team) {
  for (const Expr& extent : extents) CHECK_EQ(extent.type(), DataType::index());
  Allocate node;
  node.team = team;
  node.buffer = std::move(buffer);
  return finish(std::move(node), std::move(extents), {std::move(body)});
}

Stmt Sequence::make(const std::vector<Stmt>& statements) {
  std::vector<Stmt> flat;
  for (const Stmt& statement : statements) {
    if (as<Sequence>(statement) != nullptr) {
      flat.insert(flat.end(), statement->stmts.begin(), statement->stmts.end());
    } else if (statement.defined()) {
      flat.push_back(statement);
    }
  }
  return flat.size() == 1 ? flat[0] : finish(Sequence{}, {}, std::move(flat));
}

Stmt Assert::make(Expr value, Expr low, Expr high, const std::vector<Piece>& message, Expr active) {
  for (const Expr& part : {value, low, high}) CHECK(part.type().is_index()) << part;
  std::vector<Expr> exprs{std::move(value), std::move(low), std::move(high),
                          active.defined() ? std::move(active) : make_bool(true)};
  Assert node;
  node.text = extract(message, exprs);
  return finish(std::move(node), std::move(exprs));
}

Stmt Prefetch::make(BufferRef buffer, std::vector<Expr> subscripts) {
  Prefetch node;
  node.buffer = std::move(buffer);
  return finish(std::move(node), std::move(subscripts));
}

Stmt CallExtern::make(std::string name, const std::vector<Piece>& arguments,
                      std::vector<BufferRef> outputs) {
  std::vector<Expr> exprs;
  CallExtern node;
  node.name = std::move(name);
  node.list = extract(arguments, exprs);
  node.outputs = std::move(outputs);
  return finish(std::move(node), std::move(exprs));
}

Stmt Launch::make(std::vector<Expr> block, Stmt body) {
  CHECK_EQ(block.size(), 3U);
  return finish(Launch{}, std::move(block), {std::move(body)});
}

Stmt Together::make(Team team, Stmt body) {
  Together node;
  node.team = team;
  return finish(std::move(node), {}, {std::move(body)});
}

Stmt Barrier::make(Team team) {
  Barrier node;
  node.team = team;
  return finish(std::move(node), {});
}

const char* name_of(LoopKind kind) {
  static constexpr const char* kNames[] = {"serial",      "parallel",   "vectorized", "unrolled",
                                           "blockIdx.x",  "blockIdx.y", "blockIdx.z", "threadIdx.x",
                                           "threadIdx.y", "threadIdx.z"};
  return kNames[static_cast<int>(kind)];
}

const Expr& thread_variable(int dimension) {
  const auto& variables = made_once([] {
    return std::vector{Variable::make(name_of(LoopKind::kThreadX)),
                       Variable::make(name_of(LoopKind::kThreadY)),
                       Variable::make(name_of(LoopKind::kThreadZ))};
  });
  return variables.at(dimension);
}

// Made while the library loads, so that they sort before every loop variable in every run.
[[maybe_unused]] static const Expr& first_thread_variable = thread_variable(0);

Stmt with_children(const Stmt& stmt, std::vector<Expr> exprs, std::vector<Stmt> stmts) {
  if (identical(exprs, stmt->exprs) && identical(stmts, stmt->stmts)) return stmt;
  switch (stmt->kind) {
    case StmtKind::kFor: {
      const auto* loop = as<For>(stmt);
      return For::make(loop->variable, exprs[0], exprs[1], loop->loop_kind, stmts[0]);
    }
    case StmtKind::kWhile: return While::make(exprs[0], stmts[0]);
    case StmtKind::kIf: return If::make(exprs[0], stmts[0], stmts[1]);
    case StmtKind::kLet: return Let::make(as<Let>(stmt)->variable, exprs[0], stmts[0]);
    case StmtKind::kStore: {
      const auto* store = as<Store>(stmt);
      return Store::make(store->buffer, {exprs.begin() + 1, exprs.end() - (store->masked ? 1 : 0)},
                         exprs[0], store->masked ? exprs.back() : Expr());
    }
    case StmtKind::kAllocate:
      return Allocate::make(as<Allocate>(stmt)->buffer, std::move(exprs), stmts[0],
                            as<Allocate>(stmt)->team);
    case StmtKind::kSequence: return Sequence::make(stmts);
    case StmtKind::kAssert:
      return Assert::make(exprs[0], exprs[1], exprs[2], as<Assert>(stmt)->text.resolve(exprs, 4),
                          exprs[3]);
    case StmtKind::kPrefetch: return Prefetch::make(as<Prefetch>(stmt)->buffer, std::move(exprs));
    case StmtKind::kLaunch: return Launch::make(std::move(exprs), stmts[0]);
    case StmtKind::kTogether: return Together::make(as<Together>(stmt)->team, stmts[0]);
    case StmtKind::kBarrier: break;
    case StmtKind::kCallExtern: {
      const auto* call = as<CallExtern>(stmt);
      return CallExtern::make(call->name, call->list.resolve(exprs, 0), call->outputs);
    }
  }
  return stmt;
}

}  // namespace tulle::ir
