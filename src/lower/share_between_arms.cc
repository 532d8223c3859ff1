#include <functional>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "ir/walk.h"
#include "lower/names.h"
#include "lower/passes.h"

namespace tulle::lowering {
namespace {

using ir::as;
using ExprSet = std::unordered_set<Expr, ir::ExprHash, ir::ExprEqual>;
template <typename T>
using ExprMap = std::unordered_map<Expr, T, ir::ExprHash, ir::ExprEqual>;

/// Whether this is computed from elements. Sizes and subscripts stay as later passes expect them.
bool is_data(const Expr& expr) { return expr->reads_memory && !expr.type().is_index(); }

class Sharer {
 public:
  /// `use` makes the statement that evaluates what is left of `value`.
  Stmt share(const Expr& value, const std::function<Stmt(const Expr&)>& use) {
    add_certain(value, certain_);
    find_shared(value, false);
    const Stmt body = use(rename(value));
    return with_names(names_, body);
  }

 private:
  /// Adds the parts of `expr` that are evaluated whichever way its selects go.
  void add_certain(const Expr& expr, ExprSet& parts) {
    if (!is_data(expr) || !parts.insert(expr).second) return;
    if (const auto* choice = as<ir::Select>(expr)) {
      add_certain(choice->condition(), parts);
      for (const Expr& part : in_both_arms(expr)) add_certain(part, parts);
    } else {
      for (const Expr& arg : expr->args) add_certain(arg, parts);
    }
  }

  const std::vector<Expr>& in_both_arms(const Expr& choice) {
    if (const auto found = common_.find(choice); found != common_.end()) return found->second;
    ExprSet first;
    ExprSet second;
    add_certain(choice->args[1], first);
    add_certain(choice->args[2], second);
    std::vector<Expr> both;
    for (const Expr& part : first) {
      if (second.count(part) != 0) both.push_back(part);
    }
    return common_[choice] = std::move(both);
  }

  void find_shared(const Expr& expr, bool in_arm) {
    if (!is_data(expr) || !(in_arm ? seen_in_arm_ : seen_).insert(expr).second) return;
    // A product with a name would no longer fuse with the sum that it is in.
    if (in_arm && certain_.count(expr) != 0 && ir::as_binary(expr, ir::BinaryOp::kMul) == nullptr) {
      shared_.insert(expr);
      in_arm = false;
    }
    for (size_t i = 0; i < expr->args.size(); ++i) {
      find_shared(expr->args[i], in_arm || (i > 0 && as<ir::Select>(expr) != nullptr));
    }
  }

  Expr rename(const Expr& expr) {
    if (!is_data(expr)) return expr;
    if (const auto found = renamed_.find(expr); found != renamed_.end()) return found->second;
    Expr result = ir::map_args(expr, [this](const Expr& arg) { return rename(arg); });
    if (result->reads_memory && shared_.count(expr) != 0) {
      names_.emplace_back(ir::Variable::make("shared", expr.type()), result);
      result = names_.back().first;
    }
    return renamed_[expr] = result;
  }

  ExprMap<std::vector<Expr>> common_;
  ExprSet certain_;
  ExprSet seen_;
  ExprSet seen_in_arm_;
  ExprSet shared_;
  ExprMap<Expr> renamed_;
  Names names_;
};

bool has_reading_arm(const Expr& expr) {
  return as<ir::Select>(expr) != nullptr && (is_data(expr->args[1]) || is_data(expr->args[2]));
}

}  // namespace

Stmt share_between_arms(const Stmt& body) {
  return ir::rewrite_stmts(body, [](const Stmt& stmt) {
    const auto* let = as<ir::Let>(stmt);
    if (let != nullptr && ir::any_expr(let->value(), has_reading_arm)) {
      return Sharer().share(let->value(), [&](const Expr& value) {
        return ir::Let::make(let->variable, value, let->body());
      });
    }
    const auto* store = as<ir::Store>(stmt);
    if (store == nullptr || store->masked || !ir::any_expr(store->value(), has_reading_arm))
      return stmt;
    return Sharer().share(store->value(), [&](const Expr& value) {
      return ir::Store::make(store->buffer, store->subscripts(), value);
    });
  });
}

}  // namespace tulle::lowering
