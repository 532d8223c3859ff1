// Two sparse operands. Each pair of rows is merged twice: to count the entries, and to store them.
#include "algebra/launcher.h"
#include "tulle/base/error.h"
#include "tulle/topi/algebra.h"
#include "tulle/topi/elementwise.h"

namespace tulle::topi {
namespace {

using algebra::Counter;
using algebra::Frame;
using algebra::Launcher;
using runtime::Device;
using runtime::NDArray;

/// Where the merge of one operand's row stands.
struct Head {
  Expr position;
  /// Whether the entry there is in the column at hand.
  Expr takes_part;
};

using Visit = std::function<void(const Expr& column, const Head& a, const Head& b)>;

/// Visits the join of row `row` in order. The first inputs are the indices and offsets of both.
void merge_rows(const Frame& frame, const Expr& row, Join join, const Visit& visit) {
  StmtBuilder& builder = frame.builder;
  const std::vector<Tensor>& in = frame.inputs;
  const Counter next_a(builder, "a", in[1](row));
  const Counter next_b(builder, "b", in[3](row));
  const Expr end_a = builder.let("end_a", to_index(in[1](row + 1)));
  const Expr end_b = builder.let("end_b", to_index(in[3](row + 1)));
  const Expr none = max_value(DataType::signed_int(64));
  const auto column_at = [&](const Tensor& indices, const Expr& position, const Expr& end) {
    return builder.let("head", select(position < end, cast(none.type(), indices(position)), none));
  };
  const Expr most = builder.let("most", end_a - next_a.get() + end_b - next_b.get());
  builder.loop("step", 0, most, LoopKind::kSerial, [&](const Expr& /*step*/) {
    const Expr a = next_a.get();
    const Expr b = next_b.get();
    builder.when(join == Join::kUnion ? a < end_a || b < end_b : a < end_a && b < end_b, [&] {
      const Expr in_a = column_at(in[0], a, end_a);
      const Expr in_b = column_at(in[2], b, end_b);
      const auto found = [&] { visit(min(in_a, in_b), {a, in_a <= in_b}, {b, in_b <= in_a}); };
      if (join == Join::kUnion) {
        found();
      } else {
        builder.when(in_a == in_b, found);
      }
      next_a.set(a + to_index(cast(none.type(), in_a <= in_b)));
      next_b.set(b + to_index(cast(none.type(), in_b <= in_a)));
    });
  });
}

/// The values of the results at one entry, from those of the operands.
using Formula = std::function<std::vector<Expr>(const Expr&, const Expr&)>;

void write_count(const Frame& frame, Join join) {
  frame.count_into(frame.outputs[0], [&](const Expr& row) {
    const Counter count(frame.builder, "count", 0);
    merge_rows(frame, row, join,
               [&](const Expr&, const Head&, const Head&) { count.set(count.get() + 1); });
    return count.get();
  });
}

/// The further inputs are both operands' values and the offsets. The outputs are indices, offsets
/// and the values of each result.
void write_fill(const Frame& frame, Join join, const Formula& formula) {
  StmtBuilder& builder = frame.builder;
  const Tensor& offsets = frame.inputs[6];
  const auto value = [&](const Tensor& data, const Head& head) {
    if (join == Join::kIntersection) return data(head.position);
    return select(head.takes_part, data(head.position), constant(data.dtype(), 0));
  };
  frame.for_each(offsets.shape()[0], [&](const Expr& row) {
    builder.store(frame.outputs[1], {row}, offsets(row));
    builder.when(row < offsets.shape()[0] - 1, [&] {
      const Counter next(builder, "place", offsets(row));
      merge_rows(frame, row, join, [&](const Expr& column, const Head& a, const Head& b) {
        const Expr place = next.get();
        builder.store(frame.outputs[0], {place}, column);
        const std::vector<Expr> values = formula(builder.let("x", value(frame.inputs[4], a)),
                                                 builder.let("y", value(frame.inputs[5], b)));
        for (size_t i = 0; i < values.size(); ++i)
          builder.store(frame.outputs[2 + i], {place}, values[i]);
        next.set(place + 1);
      });
    });
  });
}

NDArray on_host(const NDArray& array) {
  return array.device().is_cpu() ? array : array.copy(Device::cpu());
}

/// A matrix for each of `dtypes`, all on one pattern. `name` stands for the formula.
std::vector<SparseMatrix> joined(const std::string& name, const SparseMatrix& a,
                                 const SparseMatrix& b, Join join,
                                 const std::vector<DataType>& dtypes, const Formula& formula) {
  if (a.rows() != b.rows() || a.columns() != b.columns()) {
    throw ValueError(name, ": the matrices must have one shape, but have (", a.rows(), ", ",
                     a.columns(), ") and (", b.rows(), ", ", b.columns(), ")");
  }
  if (a.device() != b.device()) {
    throw ValueError(name, ": the matrices must be on one device, but are on ", a.device().name(),
                     " and ", b.device().name());
  }
  const Launcher launcher(a);
  const CompressedArrays x = to_csr(a);
  const CompressedArrays y = to_csr(b);
  const std::string kind = join == Join::kUnion ? "union" : "intersection";
  const NDArray offsets = launcher.empty({a.rows() + 1}, DataType::signed_int(64));
  launcher.run("count " + kind, {x.indices, x.indptr, y.indices, y.indptr}, {}, {offsets},
               [join](const Frame& frame) { write_count(frame, join); });

  const int64_t entries = algebra::total_of(offsets);
  const DataType index = algebra::index_type_holding({a.rows(), a.columns(), entries});
  Launcher::Arrays outputs{launcher.empty({entries}, index),
                           launcher.empty(offsets.shape(), index)};
  for (const DataType dtype : dtypes) outputs.push_back(launcher.empty({entries}, dtype));
  launcher.run(concat(name, " on the ", kind),
               {x.indices, x.indptr, y.indices, y.indptr, x.data, y.data, offsets}, {}, outputs,
               [join, formula](const Frame& frame) { write_fill(frame, join, formula); });

  std::vector<SparseMatrix> results{a.with_entries(
      {a.rows(), a.columns(), on_host(outputs[1]), on_host(outputs[0])}, on_host(outputs[2]))};
  for (size_t i = 3; i < outputs.size(); ++i) results.push_back(results[0].with_values(outputs[i]));
  return results;
}

}  // namespace

SparseMatrix combine(const std::string& name, const SparseMatrix& a, const SparseMatrix& b,
                     Join join, std::optional<DataType> dtype) {
  const DataType type = dtype ? *dtype : algebra::common_type(a.dtype(), b.dtype());
  const Formula formula = [name, type](const Expr& x, const Expr& y) {
    return std::vector{cast(type, elementwise_value(name, {cast(type, x), cast(type, y)}))};
  };
  return joined(name, a, b, join, {type}, formula)[0];
}

std::pair<SparseMatrix, SparseMatrix> align(const SparseMatrix& a, const SparseMatrix& b,
                                            Join join) {
  const std::vector<SparseMatrix> both =
      joined("align", a, b, join, {a.dtype(), b.dtype()},
             [](const Expr& x, const Expr& y) { return std::vector{x, y}; });
  return {both[0], both[1]};
}

SparseMatrix add(const SparseMatrix& a, const SparseMatrix& b) {
  return combine("add", a, b, Join::kUnion);
}

SparseMatrix subtract(const SparseMatrix& a, const SparseMatrix& b) {
  return combine("subtract", a, b, Join::kUnion);
}

SparseMatrix multiply_elements(const SparseMatrix& a, const SparseMatrix& b) {
  return combine("multiply", a, b, Join::kIntersection);
}

}  // namespace tulle::topi
