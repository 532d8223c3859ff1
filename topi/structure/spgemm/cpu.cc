// A sparse product on a CPU: which form of the kernels runs, and which rows each task gets.
#include <algorithm>

#include "kernels/cell.h"
#include "structure/spgemm/cpu_rows.h"
#include "structure/spgemm/phases.h"
#include "tulle/runtime/threads.h"

namespace tulle::topi::spgemm {
namespace {

using runtime::NDArray;

// Packing b pays where rows of the product have so many terms, and each entry of b is used so
// often.
constexpr int64_t kPackedFromTermsInRow = 96;
constexpr int64_t kPackedFromUses = 2;
// In terms: what a row costs apart from those, and what is worth a task.
constexpr int64_t kRowCost = 8;
constexpr int64_t kLeastTask = 1 << 13;
// A thread that is done early takes over tasks of another.
constexpr int64_t kTasksPerThread = 4;
// Rows are weighed in at most so many groups for each task.
constexpr int64_t kGroupsPerTask = 64;

/// Writes the `terms` of each group of `height` rows.
void weigh_groups(const Frame& kernel) {
  StmtBuilder& builder = kernel.builder;
  const auto offset = [&](const Expr& group) {
    return kernel["a_indptr"](min(group * kernel.size("height"), kernel.length("a_indptr") - 1));
  };
  builder.loop("group", 0, kernel.length("terms"), LoopKind::kParallel, [&](const Expr& group) {
    const Cell terms(builder, "total", kInt64, 0);
    builder.loop("left", offset(group), offset(group + 1), LoopKind::kSerial,
                 [&](const Expr& left) {
                   const Expr inner = builder.let("inner", to_index(kernel["a_indices"](left)));
                   terms.add(kernel["b_indptr"](inner + 1) - kernel["b_indptr"](inner));
                 });
    builder.store(kernel["terms"], {group}, terms.get());
  });
}

class CpuPhases final : public Phases {
 public:
  explicit CpuPhases(const Factors& factors)
      : factors_(factors), shifts_(NDArray::empty({factors.a.rows}, DataType::signed_int(8))) {
    const int64_t rows = factors.a.rows;
    const int64_t groups = runtime::get_num_threads() * kTasksPerThread * kGroupsPerTask;
    height_ = (rows + groups - 1) / groups;
    const NDArray terms = NDArray::empty({(rows + height_ - 1) / height_}, kInt64);
    patterns()
        .write("terms", terms)
        .size("height", height_)
        .run(factors.target, "spgemm_weigh", weigh_groups);
    costs_.push_back(0);
    for (int64_t group = 0; group < terms.size(); ++group) {
      terms_ += terms.data<int64_t>()[group];
      costs_.push_back(terms_ + std::min((group + 1) * height_, rows) * kRowCost);
    }
  }

  int64_t terms() const override { return terms_; }

  NDArray count() override {
    if (terms_ / factors_.a.rows >= kPackedFromTermsInRow &&
        terms_ / factors_.b.entries() >= kPackedFromUses) {
      pack();
    }
    NDArray offsets = NDArray::empty({factors_.a.rows + 1}, kInt64);
    const NDArray follows = NDArray::empty({factors_.b.rows}, shifts_.dtype());
    patterns()
        .write("b_follows", follows)
        .run(factors_.target, "spgemm_follow", find_following_rows);
    with_packed(tasks())
        .read("b_follows", follows)
        .write("shifts", shifts_)
        .write("offsets", offsets)
        .run(factors_.target, "spgemm_count", count_rows);
    return offsets;
  }

  void fill(const sparse::Pattern& product, const std::optional<Values>& values) const override {
    run_fill(with_packed(tasks()).read("shifts", shifts_).write("indices", product.indices),
             product, values);
  }

  void refill(const sparse::Pattern& product, const Values& values) const override {
    run_fill(tasks().read("known_indices", product.indices), product, values);
  }

 private:
  struct Packed {
    NDArray spans;
    NDArray words;
    NDArray masks;
  };

  Loops patterns() const {
    return Loops()
        .read("a_indptr", factors_.a.indptr)
        .read("a_indices", factors_.a.indices)
        .read("b_indptr", factors_.b.indptr)
        .read("b_indices", factors_.b.indices);
  }

  /// Each task clears a workspace as long as a row, which its terms have to pay for.
  int64_t task_count() const {
    const int64_t threads = runtime::get_num_threads();
    const int64_t worth = costs_.back() / std::max(kLeastTask, factors_.b.columns / 2);
    if (worth <= threads) return std::max<int64_t>(worth, 1);
    return std::min(worth / threads, kTasksPerThread) * threads;
  }

  Loops tasks() const {
    const int64_t count = task_count();
    const NDArray cuts = NDArray::empty({count + 1}, kInt64);
    for (int64_t task = 0; task < count; ++task) {
      const auto group =
          std::lower_bound(costs_.begin(), costs_.end(), costs_.back() / count * task);
      cuts.data<int64_t>()[task] = std::min((group - costs_.begin()) * height_, factors_.a.rows);
    }
    cuts.data<int64_t>()[count] = factors_.a.rows;
    return patterns().read("cuts", cuts).size("columns", factors_.b.columns);
  }

  Loops with_packed(Loops kernel) const {
    if (!packed_) return kernel;
    return kernel.read("b_spans", packed_->spans)
        .read("b_words", packed_->words)
        .read("b_masks", packed_->masks);
  }

  void pack() {
    const sparse::Pattern& b = factors_.b;
    const Packed packed{NDArray::empty({2 * b.rows}, b.indptr.dtype()),
                        NDArray::empty({b.entries()}, b.indices.dtype()),
                        NDArray::empty({b.entries()}, DataType::unsigned_int(64))};
    Loops()
        .read("b_indptr", b.indptr)
        .read("b_indices", b.indices)
        .write("b_spans", packed.spans)
        .write("b_words", packed.words)
        .write("b_masks", packed.masks)
        .run(factors_.target, "spgemm_pack", pack_rows);
    packed_ = packed;
  }

  void run_fill(Loops kernel, const sparse::Pattern& product,
                const std::optional<Values>& values) const {
    kernel.read("indptr", product.indptr);
    if (values) {
      kernel.read("a_values", values->a).read("b_values", values->b);
      kernel.write("values", values->product);
    }
    kernel.run(factors_.target, "spgemm_fill", fill_rows);
  }

  Factors factors_;
  NDArray shifts_;
  /// The rows of a group.
  int64_t height_ = 1;
  /// Of all groups before each.
  std::vector<int64_t> costs_;
  int64_t terms_ = 0;
  std::optional<Packed> packed_;
};

}  // namespace

std::unique_ptr<Phases> cpu_phases(const Factors& factors) {
  return std::make_unique<CpuPhases>(factors);
}

}  // namespace tulle::topi::spgemm
