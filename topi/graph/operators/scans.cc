// Running totals along an axis.
#include "tulle/topi/scans.h"

#include "graph/operators/parts.h"
#include "shapes.h"

namespace tulle::topi::graph {
namespace {

using S = const Step&;
using C = const Call&;
using Scan = Tensor (*)(const Tensor&, int64_t, const Target&);

DataType as_number(DataType dtype) { return dtype.is_bool() ? DataType::signed_int(8) : dtype; }

template <Scan scan>
Results define_total(C call) {
  return scan(in_type(accumulated_type(call.x().dtype()), call.x()), call["axis"].axis(),
              call.target);
}

template <Scan scan>
Results define_extreme(C call) {
  const DataType dtype = call.x().dtype();
  return in_type(dtype,
                 scan(in_type(as_number(dtype), call.x()), call["axis"].axis(), call.target));
}

Results define_recurrence(C call) {
  const DataType dtype = as_number(promoted(call.types()));
  return cumsumprod(in_type(dtype, call.x(0)), in_type(dtype, call.x(1)), call["axis"].axis(),
                    call.target);
}

int axis_of(S s) { return checked_axis(s.name, s["axis"].axis(), s.y().rank()); }

/// r[i] = dy[i] + factors[i + 1] * r[i + 1].
Value carried_back(S s, const Value& factors) {
  const int axis = axis_of(s);
  const Value later = delayed(flipped(factors, axis), axis, 0);
  return flipped(apply("cumsumprod", {flipped(s.dy(), axis), later}, s.attributes), axis);
}

Value of_cumsum(S s) {
  return flipped(apply("cumsum", {flipped(s.dy(), axis_of(s))}, s.attributes), axis_of(s));
}

Value of_cumprod(S s) { return carried_back(s, s.x()) * delayed(s.y(), axis_of(s), 1); }

/// The latest of equal elements gets the gradient.
Value of_extreme(S s) {
  const Value is_record = (s.x() == s.y()) | apply("isnan", {s.x()});
  return where(is_record, carried_back(s, astype(~is_record, s.y().dtype())), 0);
}

Value of_recurrence(S s) {
  const Value carried = carried_back(s, s.operands[1]);
  return s.position == 0 ? carried : carried * delayed(s.y(), axis_of(s), 0);
}

}  // namespace

void add_scans(Table& table) {
  table.insert(
      table.end(),
      {{"cumsum", "d", "axis", nullptr, define_total<cumsum>, {of_cumsum}},
       {"cumprod", "d", "axis", nullptr, define_total<cumprod>, {of_cumprod}},
       {"cummin", "d", "axis", nullptr, define_extreme<cummin>, {of_extreme}},
       {"cummax", "d", "axis", nullptr, define_extreme<cummax>, {of_extreme}},
       {"cumsumprod", "dd", "axis", broadcast_operands, define_recurrence, {of_recurrence}}});
}

}  // namespace tulle::topi::graph
