// The level 1 routines of blas1.h.
#include "graph/operators/parts.h"
#include "tulle/topi/blas1.h"

namespace tulle::topi::graph {
namespace {

using S = const Step&;

Value times_other(S s) { return s.dy() * s.other(); }

}  // namespace

void add_level1(Table& table) {
  const auto add = [&](const std::string& name, const char* operands, std::vector<Rule> gradient) {
    const auto define = [name](const Call& call) {
      std::vector<topi::Operand> tensors;
      for (int i = 0; i < call.count(); ++i) tensors.emplace_back(call.x(i));
      return blas1::define(name, tensors);
    };
    table.push_back(
        {"linalg." + name, operands, "", broadcast_operands, define, std::move(gradient)});
  };
  // Their gradients are those of the element-wise operators.
  for (const char* name : {"add", "subtract", "multiply", "divide"}) {
    const auto is_it = [&](const Operator& op) { return op.name == name; };
    add(name, "dd", std::find_if(table.begin(), table.end(), is_it)->gradient);
  }
  add("scale", "dd", {times_other});
  add("axpy", "ddd", {times_other, times_other, passed});
  add("axpby", "dddd", {[](S s) { return s.dy() * s.operands[s.position ^ 1]; }});
  add("sum", "d", {[](S s) { return ones_like(s.x()) * s.dy(); }});
  add("dot", "dd", {times_other});
  add("nrm1", "d", {[](S s) { return s.dy() * apply("sign", {s.x()}); }});
  add("nrm2", "d", {[](S s) { return where(s.y() == 0, 0, s.dy() * (s.x() / s.y())); }});
}

}  // namespace tulle::topi::graph
