// A sparse product on a GPU: the terms of a batch of rows are listed, sorted by row and column, and
// summed in runs. A thread has one term or one entry, whatever the length of its row. The sort is
// stable, so each sum has a fixed order.
#include <algorithm>

#include "kernels/cell.h"
#include "kernels/flat.h"
#include "kernels/loops.h"
#include "kernels/prefix.h"
#include "kernels/radix_sort.h"
#include "structure/spgemm/phases.h"

namespace tulle::topi::spgemm {
namespace {

using runtime::NDArray;

void parallel(StmtBuilder& builder, const char* name, const Expr& count,
              const std::function<void(const Expr&)>& body) {
  builder.loop(name, 0, count, LoopKind::kParallel, body);
}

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
  parallel(builder, "entry", entries + 1, [&](const Expr& entry) {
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
  parallel(builder, "place", terms + 1,
           [&](const Expr& place) { builder.store(runs, {place}, starts_run(place)); });
  exclusive_sum(builder, runs, Target::Kind::kCuda);
  parallel(builder, "place", max(terms, rows) + 1, [&](const Expr& place) {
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

void write_columns(const Frame& k) {
  StmtBuilder& builder = k.builder;
  parallel(builder, "entry", k.length("out"), [&](const Expr& entry) {
    const Expr right = to_index(k["right"](to_index(k["first_terms"](entry))));
    builder.store(k["out"], {entry}, k["b_indices"](right));
  });
}

void write_sums(const Frame& k) {
  StmtBuilder& builder = k.builder;
  parallel(builder, "entry", k.length("out"), [&](const Expr& entry) {
    const Cell sum(builder, "sum", k["out"].dtype(), 0);
    builder.loop("term", k["first_terms"](entry), k["first_terms"](entry + 1), LoopKind::kSerial,
                 [&](const Expr& term) {
                   sum.add(k["a_values"](to_index(k["left"](term))) *
                           k["b_values"](to_index(k["right"](term))));
                 });
    builder.store(k["out"], {entry}, sum.get());
  });
}

int64_t offset_of(const sparse::Pattern& pattern, int64_t row) {
  return pattern.visit(
      [&](const auto* indptr, const auto* /*indices*/) -> int64_t { return indptr[row]; });
}

class GpuPhases final : public Phases {
 public:
  GpuPhases(const Factors& factors, int64_t most) : factors_(factors) {
    int64_t cost = most;
    factors.a.visit([&](const auto* indptr, const auto* indices) {
      for (int64_t row = 0; row < factors.a.rows; ++row) {
        int64_t terms = 0;
        for (int64_t at = indptr[row]; at < indptr[row + 1]; ++at)
          terms += offset_of(factors.b, indices[at] + 1) - offset_of(factors.b, indices[at]);
        const int64_t own = 1 + terms + (indptr[row + 1] - indptr[row]);
        if (cost + own > most) {
          batches_.push_back({row, 0, 0});
          cost = 0;
        }
        cost += own;
        ++batches_.back().rows;
        batches_.back().terms += terms;
        terms_ += terms;
      }
    });
  }

  int64_t terms() const override { return terms_; }

  NDArray count() override {
    for (const NDArray& array :
         {factors_.a.indptr, factors_.a.indices, factors_.b.indptr, factors_.b.indices}) {
      patterns_.push_back(array.copy(factors_.device));
    }
    NDArray offsets = NDArray::empty({factors_.a.rows + 1}, kInt64);
    int64_t before = 0;
    for (const Batch& batch : batches_) {
      int64_t* own = offsets.data<int64_t>() + batch.first_row;
      std::fill_n(own, batch.rows + 1, 0);
      if (batch.terms > 0) {
        const Sorted sorted = sort(batch);
        offsets.view({batch.rows + 1}, {1}, batch.first_row).copy_from(sorted.offsets);
        if (batches_.size() == 1) only_batch_ = sorted;
      }
      std::for_each(own, own + batch.rows + 1, [&](int64_t& offset) { offset += before; });
      before = own[batch.rows];
    }
    return offsets;
  }

  void fill(const sparse::Pattern& product, const std::optional<Values>& values) const override {
    write(product, true, values);
  }

  void refill(const sparse::Pattern& product, const Values& values) const override {
    write(product, false, values);
  }

 private:
  struct Batch {
    int64_t first_row;
    int64_t rows;
    int64_t terms;
  };

  /// What sort_terms writes.
  struct Sorted {
    NDArray left;
    NDArray right;
    NDArray first_terms;
    NDArray offsets;
  };

  Sorted sort(const Batch& batch) const {
    const auto empty = [&](int64_t length) {
      return NDArray::empty({length}, kInt64, factors_.device);
    };
    Sorted sorted{empty(batch.terms), empty(batch.terms), empty(batch.terms + 1),
                  empty(batch.rows + 1)};
    const int64_t first_entry = offset_of(factors_.a, batch.first_row);
    Loops()
        .read("a_indptr", patterns_[0])
        .read("a_indices", patterns_[1])
        .read("b_indptr", patterns_[2])
        .read("b_indices", patterns_[3])
        .write("left", sorted.left)
        .write("right", sorted.right)
        .write("first_terms", sorted.first_terms)
        .write("offsets", sorted.offsets)
        .size("first_row", batch.first_row)
        .size("first_entry", first_entry)
        .size("entries", offset_of(factors_.a, batch.first_row + batch.rows) - first_entry)
        .size("columns", factors_.b.columns)
        .run(factors_.target, "spgemm_sort", sort_terms);
    return sorted;
  }

  void write(const sparse::Pattern& product, bool with_indices,
             const std::optional<Values>& values) const {
    Loops summing;
    if (values) {
      summing.read("a_values", values->a.copy(factors_.device))
          .read("b_values", values->b.copy(factors_.device));
    }
    for (const Batch& batch : batches_) {
      if (batch.terms == 0) continue;
      const Sorted sorted = only_batch_ ? *only_batch_ : sort(batch);
      const int64_t first = offset_of(product, batch.first_row);
      const int64_t entries = offset_of(product, batch.first_row + batch.rows) - first;
      const auto fetch = [&](Loops kernel, const char* name, void (*body)(const Frame&),
                             const NDArray& whole) {
        const NDArray part = NDArray::empty({entries}, whole.dtype(), factors_.device);
        kernel.read("right", sorted.right).read("first_terms", sorted.first_terms);
        kernel.write("out", part).run(factors_.target, name, body);
        whole.view({entries}, {1}, first).copy_from(part);
      };
      if (with_indices) {
        fetch(Loops().read("b_indices", patterns_[3]), "spgemm_columns", write_columns,
              product.indices);
      }
      if (values) {
        fetch(Loops(summing).read("left", sorted.left), "spgemm_sums", write_sums, values->product);
      }
    }
  }

  Factors factors_;
  std::vector<Batch> batches_;
  int64_t terms_ = 0;
  /// On the device: the offsets and the indices of a, then of b.
  std::vector<NDArray> patterns_;
  /// If all rows are one batch, it is sorted once.
  std::optional<Sorted> only_batch_;
};

}  // namespace

std::unique_ptr<Phases> gpu_phases(const Factors& factors, int64_t batch) {
  return std::make_unique<GpuPhases>(factors, batch);
}

}  // namespace tulle::topi::spgemm
