// A sparse product on a CPU: which form of the kernels runs, and which rows each task gets.
#include <algorithm>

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
// In terms: what a row costs apart from those.
constexpr int64_t kRowCost = 8;
// A thread that is done early takes over tasks of another.
constexpr int64_t kTasksPerThread = 4;
// Rows are weighed in at most so many groups for each task.
constexpr int64_t kGroupsPerTask = 64;

/// Whether a third of the entries, in a sample, share their word of 64 columns with the next.
bool packs_well(const sparse::Pattern& b) {
  constexpr int64_t kSamples = 1021;
  return b.visit([&](const auto* /*indptr*/, const auto* indices) {
    int64_t sharing = 0;
    for (int64_t sample = 0; sample < kSamples && b.entries() > 1; ++sample) {
      const auto* at = indices + (b.entries() - 1) * sample / kSamples;
      sharing += at[0] / 64 == at[1] / 64;
    }
    return 3 * sharing > kSamples;
  });
}

class CpuPhases final : public Phases {
 public:
  explicit CpuPhases(const Factors& factors)
      : factors_(factors), shifts_(NDArray::empty({factors.a.rows}, DataType::signed_int(8))) {
    const int64_t rows = factors.a.rows;
    const int64_t groups = runtime::get_num_threads() * kTasksPerThread * kGroupsPerTask;
    height_ = rows / groups + 1;
    costs_ = factors.terms_before(height_);
    terms_ = costs_.back();
    for (size_t group = 0; group < costs_.size(); ++group)
      costs_[group] += std::min(static_cast<int64_t>(group) * height_, rows) * kRowCost;
  }

  int64_t terms() const override { return terms_; }

  void count(const NewPattern& product) override {
    if (terms_ > kPackedFromTermsInRow * factors_.a.rows &&
        terms_ >= kPackedFromUses * factors_.b.entries() && packs_well(factors_.b)) {
      pack();
    }
    const NDArray follows = NDArray::empty({factors_.b.rows}, shifts_.dtype());
    Loops(factors_.patterns)
        .write("b_follows", follows)
        .run(factors_.target, "spgemm_follow", find_following_rows);
    product.count(in_tasks(factors_.patterns).read("b_follows", follows).write("shifts", shifts_),
                  write_rows, Arithmetic());
  }

  void fill(const NewPattern& product, Loops operands) const override {
    product.fill(in_tasks(std::move(operands)).read("shifts", shifts_), write_rows,
                 factors_.arithmetic);
  }

 private:
  struct Packed {
    NDArray spans;
    NDArray words;
    NDArray masks;
  };

  /// Each task clears a workspace as long as a row, which its terms have to pay for.
  int64_t task_count() const {
    const int64_t threads = runtime::get_num_threads();
    const int64_t worth = costs_.back() / std::max(kLeastTask, factors_.b.columns / 2);
    if (worth <= threads) return std::max<int64_t>(worth, 1);
    return std::min(worth / threads, kTasksPerThread) * threads;
  }

  Loops in_tasks(Loops kernel) const {
    const int64_t count = task_count();
    const NDArray cuts = NDArray::empty({count + 1}, kInt64);
    for (int64_t task = 0; task < count; ++task) {
      const auto group =
          std::lower_bound(costs_.begin(), costs_.end(), costs_.back() / count * task);
      cuts.data<int64_t>()[task] = std::min((group - costs_.begin()) * height_, factors_.a.rows);
    }
    cuts.data<int64_t>()[count] = factors_.a.rows;
    if (packed_) {
      kernel.read("b_spans", packed_->spans).read("b_words", packed_->words);
      kernel.read("b_masks", packed_->masks);
    }
    kernel.read("cuts", cuts).size("columns", factors_.b.columns);
    return kernel;
  }

  void pack() {
    const sparse::Pattern& b = factors_.b;
    const Packed packed{NDArray::empty({2 * b.rows}, b.indptr.dtype()),
                        NDArray::empty({b.entries()}, b.indices.dtype()),
                        NDArray::empty({b.entries()}, DataType::unsigned_int(64))};
    Loops(factors_.patterns)
        .write("b_spans", packed.spans)
        .write("b_words", packed.words)
        .write("b_masks", packed.masks)
        .run(factors_.target, "spgemm_pack", pack_rows);
    packed_ = packed;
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
