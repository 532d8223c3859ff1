// The steps of index notation in any semiring. Their attributes are texts of tulle/te/formula.h.
#include "graph/operators/parts.h"
#include "kernels/arithmetic.h"
#include "ops/entry_features.h"
#include "shapes.h"
#include "tulle/te/formula.h"
#include "tulle/topi/elementwise.h"

namespace tulle::topi::graph {
namespace {

using C = const Call&;
using At = const std::vector<Expr>&;

Reducer reducer_of(C call, DataType type) {
  const Arithmetic arithmetic{type, call["reducer"].text(), call["identity"].text()};
  if (arithmetic.is_ordinary()) throw ValueError(call.name, ": the reducer is empty");
  return arithmetic.as_reducer();
}

Results define_combine(C call) {
  const auto element = [&](At x) { return apply_formula(call["formula"].text(), x); };
  return map_elements({call.x(0), call.x(1)}, element, call.name);
}

Results define_fold(C call) {
  const Tensor& x = call.x();
  const std::vector<bool> are_reduced = axis_flags(call.name, call["axis"].axes(), x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!are_reduced[axis]) shape.push_back(x.shape()[axis]);
  }
  const auto element = [&](At kept) {
    std::vector<Axis> reduced;
    std::vector<Expr> at;
    for (int axis = 0; axis < x.rank(); ++axis) {
      at.push_back(are_reduced[axis] ? reduced.emplace_back(reduce_axis(0, x.shape()[axis]))
                                     : kept[axis - reduced.size()]);
    }
    return tulle::reduce(reducer_of(call, x.dtype()), {x(at)}, reduced)[0];
  };
  return compute(shape, element, call.name);
}

/// As "column_totals", but a column without entries gets the identity.
Results define_column_fold(C call) {
  const Tensor& x = call.x(1);
  return column_totals(call.matrix(), x, reducer_of(call, working_type(x.dtype())), true);
}

}  // namespace

void add_semirings(Table& table) {
  table.insert(table.end(),
               {{"combine", "dd", "formula", broadcast_operands, define_combine},
                {"fold", "d", "axis reducer identity", nullptr, define_fold},
                {"column_fold", "sd", "reducer identity", relate_totals, define_column_fold}});
}

}  // namespace tulle::topi::graph
