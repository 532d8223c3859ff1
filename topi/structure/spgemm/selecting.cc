// Each row gets room for the most entries that it can keep, so one pass over the terms is enough.
#include "structure/spgemm/selecting.h"

#include <algorithm>
#include <numeric>

#include "kernels/arrays.h"
#include "kernels/fibers.h"
#include "structure/spgemm/phases.h"
#include "tulle/runtime/tensor_view.h"
#include "tulle/runtime/threads.h"
#include "tulle/sparse/levels.h"

namespace tulle::topi::spgemm {
namespace {

using runtime::NDArray;

/// Keeps the entries of one row. If they are ranked, they lie in a heap with the worst at its root.
class Keeper {
 public:
  Keeper(const Frame& frame, const Expr& row, bool is_ranked)
      : k_(frame),
        b_(frame.builder),
        row_(row),
        is_ranked_(is_ranked),
        start_(b_.let("start", to_index(frame["starts"](row)))),
        room_(b_.let("room", to_index(frame["starts"](row + 1)) - start_)),
        count_(b_, "count", kInt64, 0),
        bar_(b_, "bar", frame["values"].dtype(), 0) {}

  void offer(const Expr& column, const Expr& value) const {
    const Entry entry{column, value};
    if (!is_ranked_)
      return when_selected(column, [&] { put(count_.index(), entry), count_.add(1); });
    b_.when((count_.index() < room_) | !(value < bar_.get()), [&] {
      when_selected(column, [&] {
        const Expr is_full = b_.let("is_full", count_.index() == room_);
        b_.when(!is_full, [&] { rise(entry); });
        b_.when(is_full && is_worse(at(0), entry), [&] { sink(entry); });
        bar_.set(at(0).value);
      });
    });
  }

  void finish() const { b_.store(k_["counts"], {row_}, count_.get()); }

 private:
  struct Entry {
    Expr column;
    Expr value;
  };

  Entry at(const Expr& slot) const {
    return {to_index(k_["columns"](start_ + slot)), k_["values"](start_ + slot)};
  }
  void put(const Expr& slot, const Entry& entry) const {
    b_.store(k_["columns"], {start_ + slot}, entry.column);
    b_.store(k_["values"], {start_ + slot}, entry.value);
  }

  static Expr is_worse(const Entry& a, const Entry& b) {
    const Expr a_is_nan = a.value != a.value;  // NOLINT(misc-redundant-expression)
    const Expr b_is_nan = b.value != b.value;  // NOLINT(misc-redundant-expression)
    const Expr are_level = (a.value == b.value) | (a_is_nan & b_is_nan);
    return (a.value < b.value) | (b_is_nan & !a_is_nan) | (are_level & (a.column > b.column));
  }

  void rise(const Entry& entry) const {
    const Cell slot(b_, "slot", kInt64, count_.get());
    const Expr parent = (slot.index() - 1) / 2;
    b_.repeat_while(slot.index() > 0 && is_worse(entry, at(parent)), [&] {
      put(slot.index(), at(parent));
      slot.set(parent);
    });
    put(slot.index(), entry);
    count_.add(1);
  }

  void sink(const Entry& entry) const {
    const Cell slot(b_, "slot", kInt64, 0);
    const Cell child(b_, "child", kInt64, 1);
    b_.repeat_while(child.index() < room_, [&] {
      child.add(is_worse(at(min(child.index() + 1, room_ - 1)), at(child.index())));
      const Expr worse = child.now();
      child.set(room_);
      b_.when(is_worse(at(worse), entry), [&] {
        put(slot.index(), at(worse));
        slot.set(worse);
        child.set(2 * worse + 1);
      });
    });
    put(slot.index(), entry);
  }

  void when_selected(const Expr& column, const std::function<void()>& body) const {
    if (!k_.has("flags") && !k_.has("mask_indptr")) return body();
    const Expr is_wanted = k_.size("complement") == 0;
    if (k_.has("flags")) return b_.when(k_["flags"](row_, column) == is_wanted, body);
    const Tensor& indptr = k_["mask_indptr"];
    const Fiber mask{k_["mask_indices"], to_index(indptr(row_)), to_index(indptr(row_ + 1))};
    b_.when(holds(mask, first_from(b_, mask, column), column) == is_wanted, body);
  }

  const Frame& k_;
  StmtBuilder& b_;
  Expr row_;
  bool is_ranked_;
  Expr start_;
  Expr room_;
  Cell count_;
  /// The value at the root.
  Cell bar_;
};

/// From the rows of a product, from `first_row` on.
void select_from_rows(const Frame& k, bool is_ranked) {
  k.for_each(k.length("c_indptr") - 1, [&](const Expr& row) {
    const Keeper keeper(k, k.size("first_row") + row, is_ranked);
    k.serial(k["c_indptr"](row), k["c_indptr"](row + 1), [&](const Expr& at) {
      keeper.offer(k.builder.let("column", to_index(k["c_indices"](at))),
                   k.builder.let("value", k["c_values"](at)));
    });
    keeper.finish();
  });
}

/// For a CPU: from a workspace in which the row's terms are reduced.
void select_from_terms(const Frame& k, bool is_ranked, const Arithmetic& arithmetic) {
  StmtBuilder& b = k.builder;
  const Expr& width = k.size("width");
  Tensor sums;
  Tensor are_found;
  Tensor found;
  const auto clear = [&](const Expr& column) {
    b.store(sums, {column}, arithmetic.zero());
    b.store(are_found, {column}, 0);
  };
  const auto prepare = [&] {
    sums = b.allocate({width}, arithmetic.type, "sums");
    are_found = b.allocate({width}, DataType::unsigned_int(8), "are_found");
    found = b.allocate({width + 1}, k["b_indices"].dtype(), "found");
    b.loop("column", 0, width, LoopKind::kVectorized, clear);
  };
  k.for_each_in_tasks(k.length("counts"), k.size("tasks"), prepare, [&](const Expr& row) {
    const Cell count(b, "found", kInt64, 0);
    k.serial(k["a_indptr"](row), k["a_indptr"](row + 1), [&](const Expr& left) {
      const Expr inner = b.let("inner", to_index(k["a_indices"](left)));
      const Expr factor = b.let("factor", k["a_values"](left));
      k.serial(k["b_indptr"](inner), k["b_indptr"](inner + 1), [&](const Expr& right) {
        const Expr column = b.let("column", to_index(k["b_indices"](right)));
        const Expr term = b.let("term", arithmetic.multiply(factor, k["b_values"](right)));
        b.store(sums, {column}, arithmetic.add(sums(column), term));
        b.store(found, {count.index()}, column);
        count.add(1 - to_index(are_found(column)));
        b.store(are_found, {column}, 1);
      });
    });
    const Keeper keeper(k, row, is_ranked);
    k.serial(0, count.now(), [&](const Expr& at) {
      const Expr column = b.let("column", to_index(found(at)));
      const Expr value = b.let("value", sums(column));
      clear(column);
      keeper.offer(column, value);
    });
    keeper.finish();
  });
}

Loops& read_matrix(Loops& kernel, const std::string& name, const SparseMatrix& matrix) {
  const sparse::Pattern pattern = matrix.placed_pattern();
  return kernel.read(name + "_indptr", pattern.indptr).read(name + "_indices", pattern.indices);
}

/// `starts` and `counts` say which of `columns` and `values` each row has, in any order.
SparseMatrix assembled(const SparseMatrix& model, int64_t width, const NDArray& starts,
                       const NDArray& counts, const NDArray& columns, const NDArray& values) {
  const NDArray indptr = NDArray::empty(starts.shape(), kInt64);
  auto* offsets = indptr.data<int64_t>();
  offsets[0] = 0;
  std::partial_sum(counts.data<int64_t>(), counts.data<int64_t>() + counts.size(), offsets + 1);
  const NDArray sources = NDArray::empty({offsets[counts.size()]}, kInt64);
  for (int64_t row = 0; row < counts.size(); ++row)
    std::iota(sources.data<int64_t>() + offsets[row], sources.data<int64_t>() + offsets[row + 1],
              starts.data<int64_t>()[row]);
  const auto [pattern, data] =
      sparse::compress_rows(counts.size(), width, sparse::gather(values, sources),
                            sparse::gather(columns, sources), indptr, values.dtype());
  return model.with_entries(pattern, data);
}

}  // namespace

SparseMatrix rows_of(const SparseMatrix& matrix, const NDArray& rows) {
  std::vector<int64_t> owners;
  std::vector<int64_t> positions;
  const NDArray wanted = converted(rows, kInt64);
  matrix.pattern().visit([&](const auto* indptr, const auto* /*indices*/) {
    for (int64_t i = 0; i < rows.size(); ++i) {
      const int64_t row = wanted.data<int64_t>()[i];
      for (int64_t at = indptr[row]; at < indptr[row + 1]; ++at) positions.push_back(at);
      owners.resize(positions.size(), i);
    }
  });
  const NDArray sources = NDArray::borrow(runtime::view(positions).tensor(), nullptr);
  const NDArray columns = converted(sparse::gather(matrix.pattern().indices, sources), kInt64);
  return matrix.with_entries(
      sparse::pattern_of(NDArray::borrow(runtime::view(owners).tensor(), nullptr), rows.size(),
                         columns, matrix.columns()),
      sparse::gather(matrix.data(), sources));
}

SparseMatrix multiply_selecting(const Arithmetic& arithmetic, const SparseMatrix& a,
                                const SparseMatrix& b, const Selection& selection) {
  const Target& target = unchecked_target(a.target());
  const runtime::Device device = a.device();
  const int64_t rows = a.rows();
  const std::vector<int64_t> terms = Factors{a.pattern(), b.pattern(), target, {}}.terms_before(1);
  const NDArray starts = NDArray::empty({rows + 1}, kInt64);
  auto* start = starts.data<int64_t>();
  start[0] = 0;
  for (int64_t row = 0; row < rows; ++row)
    start[row + 1] = start[row] + std::min({terms[row + 1] - terms[row], b.columns(),
                                            selection.most.value_or(INT64_MAX)});

  const NDArray counts = NDArray::empty({rows}, kInt64, device);
  const NDArray columns = NDArray::empty({start[rows]}, b.pattern().indices.dtype(), device);
  const NDArray values = NDArray::empty({start[rows]}, arithmetic.type, device);
  Loops kernel;
  kernel.read("starts", moved(starts, device)).size("complement", selection.complement ? 1 : 0);
  kernel.write("counts", counts).write("columns", columns).write("values", values);
  if (selection.mask) read_matrix(kernel, "mask", *selection.mask);
  if (const std::optional<NDArray>& flags = selection.flags) {
    const NDArray own = flags->is_compact() ? moved(*flags, device) : flags->copy(device);
    kernel.read("flags", own.view({rows, b.columns()}, {b.columns(), 1}));
  }
  const bool is_ranked = selection.most.has_value();
  if (device.is_cpu() && !is_thin(terms.back(), b.columns())) {
    const int64_t tasks = std::clamp<int64_t>(terms.back() / (kLeastTask + b.columns()), 1,
                                              2 * int64_t{runtime::get_num_threads()});
    read_matrix(kernel, "a", a)
        .read("a_values", a.placed_data())
        .size("tasks", std::min(tasks, rows));
    read_matrix(kernel, "b", b).read("b_values", b.placed_data()).size("width", b.columns());
    kernel.run(target, "spgemm_select", select_from_terms, is_ranked, arithmetic);
  } else {
    const NDArray all = sparse::numbers_below(rows);
    for (int64_t first = 0, end = 1; first < rows; first = end++) {
      while (end < rows && terms[end + 1] - terms[first] <= kGpuBatch) ++end;
      const SparseMatrix c =
          multiply_in(arithmetic, rows_of(a, all.view({end - first}, {1}, first)), b);
      Loops batch = kernel;
      read_matrix(batch, "c", c).read("c_values", c.placed_data()).size("first_row", first);
      batch.run(target, "spgemm_select", select_from_rows, is_ranked);
    }
  }
  const runtime::Device host = runtime::Device::cpu();
  return assembled(a, b.columns(), starts, moved(counts, host), moved(columns, host),
                   moved(values, host));
}

}  // namespace tulle::topi::spgemm
