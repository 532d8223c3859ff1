// A sparse product on a GPU: the terms of a batch of rows are listed, sorted by row and column, and
// summed in runs. A thread has one term or one entry, whatever the length of its row. The sort is
// stable, so each sum has a fixed order.
#include "kernels/flat.h"
#include "kernels/prefix.h"
#include "kernels/radix_sort.h"
#include "structure/spgemm/phases.h"

namespace tulle::topi::spgemm {
namespace {

using runtime::NDArray;

/// Sorts the terms of the rows from `first_row` on, which have `entries` entries of a. Writes for
/// each term its positions in a and b, `left` and `right`; for each entry of the product and for
/// their end, its `first_terms`; and the `offsets` of the rows among those entries.
void sort_terms(const Frame& k) {
  StmtBuilder& builder = k.builder;
  const Expr rows = k.length("offsets") - 1;
  const Expr& terms = k.length("left");
  const Expr& entries = k.size("entries");
  const Expr& columns = k.size("columns");
  const Expr& first_entry = k.size("first_entry");
  const auto row_start = [&](const Expr& row) {
    return to_index(k["a_indptr"](k.size("first_row") + row)) - first_entry;
  };
  const auto b_offset = [&](const Expr& entry, int side) {
    return to_index(k["b_indptr"](to_index(k["a_indices"](first_entry + entry)) + side));
  };

  const Tensor starts = builder.allocate({entries + 1}, kInt64, "starts");
  k.for_each(entries + 1, [&](const Expr& entry) {
    builder.store(starts, {entry},
                  select(entry < entries, b_offset(entry, 1) - b_offset(entry, 0), 0));
  });
  exclusive_sum(builder, starts, Target::Kind::kCuda);
  const auto right_of = [&](const Expr& term, const Expr& entry) {
    return b_offset(entry, 0) + term - to_index(starts(entry));
  };

  const Tensor owners = builder.allocate({terms}, kInt64, "owners");
  const Expr steps = builder.let("steps", digit_count(max(entries, rows), 1));
  const SortedKeys sorted = radix_sort(builder, terms, rows * columns - 1, [&](const Expr& term) {
    const Expr entry = first_reached(
        builder, entries, steps, [&](const Expr& at) { return term < to_index(starts(at + 1)); });
    const Expr row = first_reached(builder, rows, steps,
                                   [&](const Expr& at) { return entry < row_start(at + 1); });
    builder.store(owners, {term}, entry);
    return row * columns + to_index(k["b_indices"](right_of(term, entry)));
  });

  const auto starts_run = [&](const Expr& place) {
    return place == 0 || place == terms || sorted.key(place - 1) != sorted.key(place);
  };
  const Tensor runs = builder.allocate({terms + 1}, kInt64, "runs");
  k.for_each(terms + 1,
             [&](const Expr& place) { builder.store(runs, {place}, starts_run(place)); });
  exclusive_sum(builder, runs, Target::Kind::kCuda);
  k.for_each(max(terms, rows) + 1, [&](const Expr& place) {
    builder.when(place < terms, [&] {
      const Expr term = builder.let("term", sorted.origin(place));
      const Expr entry = builder.let("entry", to_index(owners(term)));
      builder.store(k["left"], {place}, first_entry + entry);
      builder.store(k["right"], {place}, right_of(term, entry));
    });
    builder.when(place <= terms && starts_run(place),
                 [&] { builder.store(k["first_terms"], {to_index(runs(place))}, place); });
    // Sorting leaves the terms of a row where they were, as a whole.
    builder.when(place <= rows, [&] {
      builder.store(k["offsets"], {place}, runs(to_index(starts(row_start(place)))));
    });
  });
}

/// The kernel for a NewPattern, from what sort_terms has written. The entries of all its rows are
/// stored as if the first row had them.
void write_batch(const Frame& k, const Arithmetic& arithmetic) {
  const Tensor& offsets = k["offsets"];
  const Expr rows = k.length("offsets") - 1;
  if (NewRow::is_counting(k)) {
    return k.for_each(rows, [&](const Expr& row) {
      NewRow::write(k, k.size("first_row") + row,
                    [&](const NewRow& out) { out.skip(offsets(row + 1) - offsets(row)); });
    });
  }
  const auto right = [&](const Expr& term) { return to_index(k["right"](to_index(term))); };
  const auto sum_of = [&](const Expr& entry) {
    const Cell sum(k.builder, "sum", k["a_values"].dtype(), arithmetic.zero());
    k.serial(k["first_terms"](entry), k["first_terms"](entry + 1), [&](const Expr& term) {
      const Expr left = k["a_values"](to_index(k["left"](term)));
      sum.set(arithmetic.add(sum.get(), arithmetic.multiply(left, k["b_values"](right(term)))));
    });
    return std::vector{sum.get()};
  };
  k.for_each(k.length("left"), [&](const Expr& entry) {
    k.builder.when(entry < to_index(offsets(rows)), [&] {
      NewRow::write(k, k.size("first_row"), [&](const NewRow& out) {
        out.put(entry, k["b_indices"](right(k["first_terms"](entry))),
                [&] { return sum_of(entry); });
      });
    });
  });
}

int64_t offset_of(const sparse::Pattern& pattern, int64_t row) {
  return pattern.visit(
      [&](const auto* indptr, const auto* /*indices*/) -> int64_t { return indptr[row]; });
}

class GpuPhases final : public Phases {
 public:
  GpuPhases(const Factors& factors, runtime::Device device, int64_t most)
      : factors_(factors), device_(device) {
    const std::vector<int64_t> terms = factors.terms_before(1);
    const auto cost_before = [&](int64_t row) {
      return row + offset_of(factors.a, row) + terms[row];
    };
    for (int64_t first = 0, end = 1; first < factors.a.rows; first = end++) {
      while (end < factors.a.rows && cost_before(end + 1) - cost_before(first) <= most) ++end;
      batches_.push_back({first, end - first, terms[end] - terms[first]});
    }
    terms_ = terms.back();
  }

  int64_t terms() const override { return terms_; }

  void count(const NewPattern& product) override {
    if (batches_.size() == 1) only_batch_ = sort(batches_[0]);
    for (const Batch& batch : batches_)
      product.count(with_sorted({}, batch), write_batch, Arithmetic());
  }

  void fill(const NewPattern& product, Loops operands) const override {
    for (const Batch& batch : batches_)
      product.fill(with_sorted(operands, batch), write_batch, factors_.arithmetic);
  }

 private:
  struct Batch {
    int64_t first_row;
    int64_t rows;
    int64_t terms;
  };

  /// What sort_terms writes, by name.
  using Sorted = std::map<std::string, NDArray>;

  Sorted sort(const Batch& batch) const {
    const auto empty = [&](int64_t length) { return NDArray::empty({length}, kInt64, device_); };
    Sorted sorted{{"left", empty(batch.terms)},
                  {"right", empty(batch.terms)},
                  {"first_terms", empty(batch.terms + 1)},
                  {"offsets", empty(batch.rows + 1)}};
    const int64_t first_entry = offset_of(factors_.a, batch.first_row);
    Loops kernel = factors_.patterns;
    for (const auto& [name, array] : sorted) kernel.write(name, array);
    kernel.size("first_row", batch.first_row)
        .size("first_entry", first_entry)
        .size("entries", offset_of(factors_.a, batch.first_row + batch.rows) - first_entry)
        .size("columns", factors_.b.columns)
        .run(factors_.target, "spgemm_sort", sort_terms);
    return sorted;
  }

  Loops with_sorted(Loops kernel, const Batch& batch) const {
    for (const auto& [name, array] : only_batch_ ? *only_batch_ : sort(batch))
      kernel.read(name, array);
    return kernel.size("first_row", batch.first_row);
  }

  Factors factors_;
  runtime::Device device_;
  std::vector<Batch> batches_;
  int64_t terms_ = 0;
  /// If all rows are one batch, it is sorted once.
  std::optional<Sorted> only_batch_;
};

}  // namespace

std::unique_ptr<Phases> gpu_phases(const Factors& factors, runtime::Device device, int64_t batch) {
  return std::make_unique<GpuPhases>(factors, device, batch);
}

}  // namespace tulle::topi::spgemm
