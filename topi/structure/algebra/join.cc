// Two sparse operands. Each pair of rows is merged twice: to count the entries, and to store them.
#include "kernels/cell.h"
#include "kernels/loops.h"
#include "structure/algebra/arrays.h"
#include "tulle/base/error.h"
#include "tulle/topi/algebra.h"
#include "tulle/topi/conversions.h"
#include "tulle/topi/elementwise.h"

namespace tulle::topi {
namespace {

using runtime::NDArray;

/// One operand's part in an entry of the join.
struct Part {
  /// Of an entry in the operand's row. Undefined once that is used up.
  Expr position;
  /// Whether the entry there is in the column at hand. Undefined if it is certain to be.
  Expr counts;
};

/// Takes an entry's place in its row, its column, and the operands' parts.
using Visit = std::function<void(const Expr&, const Expr&, const Part&, const Part&)>;

/// Visits the join of two rows in order. The first inputs are the indices and offsets of both.
class RowMerger {
 public:
  RowMerger(const Frame& frame, const Expr& row, Join join, Visit visit)
      : builder_(frame.builder),
        join_(join),
        visit_(std::move(visit)),
        a_(row_of(frame.inputs[0], frame.inputs[1], row)),
        b_(row_of(frame.inputs[2], frame.inputs[3], row)),
        found_(builder_, "found", kInt64, 0) {}

  /// Gives the number of entries.
  Expr run() const {
    const Expr same = are_same();
    builder_.when(same, [&] {
      builder_.loop("i", 0, a_.length, LoopKind::kSerial, [&](const Expr& i) {
        visit_(i, a_.indices(a_.begin + i), {a_.begin + i}, {b_.begin + i});
      });
      found_.set(a_.length);
    });
    builder_.when(!same, [&] { merge(); });
    return found_.now();
  }

 private:
  struct Row {
    Tensor indices;
    Expr begin;
    Expr length;
  };

  Row row_of(const Tensor& indices, const Tensor& indptr, const Expr& row) const {
    const Expr begin = builder_.let("begin", to_index(indptr(row)));
    return {indices, begin, builder_.let("length", to_index(indptr(row + 1)) - begin)};
  }

  /// Equal rows are usual, and need no step to wait for the one before.
  Expr are_same() const {
    const Cell differences(builder_, "differences", kInt64, a_.length - b_.length);
    builder_.when(a_.length == b_.length, [&] {
      builder_.loop("i", 0, a_.length, LoopKind::kSerial, [&](const Expr& i) {
        differences.set(differences.get() | (column(a_, i) ^ column(b_, i)));
      });
    });
    return builder_.let("same", differences.get() == 0);
  }

  Expr column(const Row& row, const Expr& i) const {
    return builder_.let("column", cast(kInt64, row.indices(row.begin + i)));
  }

  void merge() const {
    const Cell next_a(builder_, "a", kInt64, 0);
    const Cell next_b(builder_, "b", kInt64, 0);
    builder_.loop("step", 0, a_.length + b_.length - 1, LoopKind::kSerial, [&](const Expr&) {
      const Expr i = next_a.now();
      const Expr j = next_b.now();
      builder_.when(i < a_.length && j < b_.length, [&] {
        const Expr x = column(a_, i);
        const Expr y = column(b_, j);
        if (join_ == Join::kUnion) {
          emit(min(x, y), {a_.begin + i, x <= y}, {b_.begin + j, y <= x});
        } else {
          builder_.when(x == y, [&] { emit(x, {a_.begin + i}, {b_.begin + j}); });
        }
        next_a.set(i + to_index(cast(kInt64, x <= y)));
        next_b.set(j + to_index(cast(kInt64, y <= x)));
      });
    });
    if (join_ == Join::kIntersection) return;
    builder_.loop("i", next_a.now(), a_.length, LoopKind::kSerial,
                  [&](const Expr& i) { emit(column(a_, i), {a_.begin + i}, {}); });
    builder_.loop("j", next_b.now(), b_.length, LoopKind::kSerial,
                  [&](const Expr& j) { emit(column(b_, j), {}, {b_.begin + j}); });
  }

  void emit(const Expr& column, const Part& a, const Part& b) const {
    const Expr place = found_.now();
    visit_(place, column, a, b);
    found_.set(place + 1);
  }

  StmtBuilder& builder_;
  Join join_;
  Visit visit_;
  Row a_;
  Row b_;
  Cell found_;
};

/// The binary operator that gives one result. Without one, there is a result for each operand.
using Operator = std::optional<std::string>;

std::vector<Expr> results_at(const Operator& name, DataType type, const Expr& x, const Expr& y) {
  if (!name) return {x, y};
  return {cast(type, elementwise_value(*name, {cast(type, x), cast(type, y)}))};
}

void write_count(const Frame& frame, Join join) {
  frame.count_into(frame.outputs[0], [&](const Expr& row) {
    return RowMerger(frame, row, join, [](const auto&...) {}).run();
  });
}

/// The further inputs are both operands' values and the offsets. The outputs are indices, offsets
/// and the values of each result.
void write_fill(const Frame& frame, Join join, const Operator& name) {
  StmtBuilder& builder = frame.builder;
  const Tensor& offsets = frame.inputs[6];
  const auto value = [&](const Tensor& data, const Part& part) {
    const Expr zero = constant(data.dtype(), 0);
    const Expr stored = builder.let("stored", part.position.defined() ? data(part.position) : zero);
    return part.counts.defined() ? builder.let("value", select(part.counts, stored, zero)) : stored;
  };
  frame.for_each(offsets.shape()[0], [&](const Expr& row) {
    const Expr first = builder.let("first", to_index(offsets(row)));
    builder.store(frame.outputs[1], {row}, first);
    const Visit store = [&](const Expr& place, const Expr& column, const Part& a, const Part& b) {
      builder.store(frame.outputs[0], {first + place}, column);
      const Expr x = value(frame.inputs[4], a);
      const std::vector<Expr> values =
          results_at(name, frame.outputs[2].dtype(), x, value(frame.inputs[5], b));
      for (size_t i = 0; i < values.size(); ++i)
        builder.store(frame.outputs[2 + i], {first + place}, values[i]);
    };
    builder.when(row < offsets.shape()[0] - 1, [&] { RowMerger(frame, row, join, store).run(); });
  });
}

/// A matrix for each of `dtypes`, all on one pattern.
std::vector<SparseMatrix> joined(const Operator& formula, const SparseMatrix& a,
                                 const SparseMatrix& b, Join join,
                                 const std::vector<DataType>& dtypes) {
  const std::string name = formula.value_or("align");
  if (a.rows() != b.rows() || a.columns() != b.columns()) {
    throw ValueError(name, ": the matrices must have one shape, but have (", a.rows(), ", ",
                     a.columns(), ") and (", b.rows(), ", ", b.columns(), ")");
  }
  if (a.device() != b.device()) {
    throw ValueError(name, ": the matrices must be on one device, but are on ", a.device().name(),
                     " and ", b.device().name());
  }
  const Target& target = unchecked_target(a.target());
  const auto empty = [&](int64_t length, DataType dtype) {
    return NDArray::empty({length}, dtype, a.device());
  };
  const CompressedArrays x = to_csr(a);
  const CompressedArrays y = to_csr(b);
  const NDArray offsets = empty(a.rows() + 1, DataType::signed_int(64));
  Loops({x.indices, x.indptr, y.indices, y.indptr}, {}, {offsets})
      .run(target, "count_join", write_count, join);

  const int64_t entries = algebra::total_of(offsets);
  const DataType index = algebra::index_type_holding({a.rows(), a.columns(), entries});
  Loops::Arrays outputs{empty(entries, index), empty(offsets.size(), index)};
  for (const DataType dtype : dtypes) outputs.push_back(empty(entries, dtype));
  Loops({x.indices, x.indptr, y.indices, y.indptr, x.data, y.data, offsets}, {}, outputs)
      .run(target, "join", write_fill, join, formula);

  std::vector<SparseMatrix> results{
      a.with_entries({a.rows(), a.columns(), outputs[1], outputs[0]}, outputs[2])};
  for (size_t i = 3; i < outputs.size(); ++i) results.push_back(results[0].adopting(outputs[i]));
  return results;
}

}  // namespace

SparseMatrix combine(const std::string& name, const SparseMatrix& a, const SparseMatrix& b,
                     Join join, std::optional<DataType> dtype) {
  const DataType type = dtype ? *dtype : algebra::common_type(a.dtype(), b.dtype());
  return joined(name, a, b, join, {type})[0];
}

std::pair<SparseMatrix, SparseMatrix> align(const SparseMatrix& a, const SparseMatrix& b,
                                            Join join) {
  const std::vector<SparseMatrix> both = joined(std::nullopt, a, b, join, {a.dtype(), b.dtype()});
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
