// What is known and prepared about one pattern, whatever its values.
#pragma once

#include <any>
#include <array>
#include <atomic>
#include <tuple>
#include <vector>

#include "kernels/memo.h"
#include "matrix/kernels.h"
#include "ops/matrix_source.h"
#include "tulle/sparse/convert.h"

namespace tulle::topi::matrix {

/// Where a matrix's products run, and whether they may use another layout than CSR.
struct Setting {
  /// From unchecked_target.
  const Target* target;
  runtime::Device device;
  bool prepare;
};

/// The array or a copy of it, which a kernel on `device` can read from any stream.
runtime::NDArray placed_on(runtime::Device device, const runtime::NDArray& array);

/// All that a product needs but for the values and the operands.
struct Prepared {
  const Inspection& inspection;
  const runtime::Function& kernel;
  /// On the device.
  std::vector<runtime::NDArray> structure;
  int64_t rows;
  int64_t columns;
  Epilogue epilogue;

  /// Takes compact arrays, and `values` in the inspected order on the device.
  void run(const runtime::NDArray& values, const DLTensor& dense, const DLTensor& out,
           const runtime::Value& alpha = 1, const runtime::Value& beta = 0) const;
};

/// The plan for one kind of product.
struct Selection {
  Plan plan;
  const Inspection& inspection;
  /// Names all that the product's definition depends on, but for the sizes and the epilogue.
  std::string recipe;
  /// The tuning epoch in which it was last selected.
  mutable std::atomic<uint64_t> epoch;
  Memo<Epilogue, Prepared> kernels;
};

/// What is known of a matrix beside its pattern. It may change a plan, but no bit of a result.
struct Usage {
  /// Whether every value is 1.
  bool has_ones = false;
  /// Whether its products have taken long enough to pay for a search for clusters.
  bool is_frequent = false;
  /// The dense width, if the product is worth a kernel for that one alone; or 0.
  int64_t width = 0;
};

/// Whether a plan gains from knowing the Usage: it gathers from an operand beyond the cache.
inline bool is_refinable(const Plan& plan) { return plan.choices.count("ahead") != 0; }

/// Safe from any thread. What it returns lives as long as it does.
class Structure {
 public:
  /// With `data`, its layouts may be fitted to those values, as in inspect_for.
  explicit Structure(sparse::Pattern pattern, std::optional<runtime::NDArray> data = {})
      : pattern_(std::move(pattern)), data_(std::move(data)) {}

  const sparse::Pattern& pattern() const { return pattern_; }
  const Inspection& inspected(const Layout& layout) const;

  /// A product to be planned. `width` is one of the job's, and `data` gives CSR values of any type
  /// on the host, for tuning to try plans with.
  struct Request {
    const Task& task;
    int64_t width;
    const Setting& setting;
    std::function<runtime::NDArray()> data;
  };

  /// The plan that a product would get, unless a search comes first.
  Plan plan(const Request& request) const { return choose(request, false); }

  /// Plans and inspects at the first call, and again when tuning may have changed the answer.
  /// Without `may_run`, no search comes first.
  const Selection& selected(const Request& request, bool may_run) const;
  /// For a layout that no planner has chosen.
  const Selection& fixed(const Layout& layout, const Task& task) const;
  /// For a plan that is_refinable.
  Plan refined(Plan plan, const Job& job, const Setting& setting, Usage usage) const;
  const Selection& refined(const Selection& usual, const Task& task, const Setting& setting,
                           Usage usage) const;
  /// One of its selections, compiled and on the device.
  const Prepared& prepared(const Selection& selection, const Task& task,
                           const Setting& setting) const;

  /// One of an inspection's arrays on a device, where it is kept.
  const runtime::NDArray& placed(const runtime::NDArray& array, runtime::Device device) const;
  /// All the structure of an inspection, in the same way.
  std::vector<runtime::NDArray> placed(const Inspection& inspection, const Setting& setting) const;
  /// Lets `placed` give `copy` for `array`. All work on that copy is complete.
  void keep(const runtime::NDArray& array, const runtime::NDArray& copy) const;

  /// What Derived has made of the pattern.
  Memo<MatrixArray, runtime::NDArray> derived;
  Memo<std::string, std::any> analyses;

 private:
  using TaskKey = std::tuple<const Target*, runtime::Device, bool, DataType, DataType, DataType,
                             bool, int64_t, int64_t, int64_t, NamedSchedule, bool, Work, bool>;

  /// A thread may still run an earlier choice, so every plan that was ever selected stays.
  struct Selections {
    Memo<std::string, Selection> by_plan;
    mutable std::atomic<const Selection*> current{nullptr};
  };

  Plan choose(const Request& request, bool may_run) const;
  bool clusters_pay(int64_t row_bytes, const Target& target) const;
  Prepared prepare(const Plan& plan, const Task& task, const Setting& setting) const;
  const Selection& select(const Selections& selections, const Request& request, bool may_run) const;

  sparse::Pattern pattern_;
  std::optional<runtime::NDArray> data_;
  Memo<std::string, Inspection> inspections_;
  /// By the host array, so that layouts which use the CSR arrays share one copy.
  Memo<std::pair<const DLTensor*, runtime::Device>, runtime::NDArray> placed_;
  /// It ends before the arrays do.
  Memo<runtime::Device, std::shared_ptr<void>> cusparse_plans_;
  Memo<TaskKey, Selections> selections_;
  Memo<std::string, Selection> fixed_;
  Memo<std::tuple<const Selection*, bool, bool, int64_t>, Selection> refined_;
  /// By the bytes in a row of the dense operand.
  Memo<int64_t, bool> clusters_pay_;
};

/// A pattern and, once it is needed, its transpose.
class StructurePair {
 public:
  explicit StructurePair(sparse::Pattern pattern) : original_(std::move(pattern)) {}

  const Structure& side(bool transposed) const {
    return transposed ? mirror().structure : original_;
  }
  /// Values in the order of one side, as the other side has them, on the same device.
  runtime::NDArray turned(const runtime::NDArray& data, bool is_transposed) const;
  /// For each value that an inspection of the side `to` stores, which entry of the side `from` it
  /// is, counted from 1; or 0 for padding. On the host, and kept.
  const runtime::NDArray& entry_numbers(bool from, bool to, const Inspection& inspection) const;

  using Shared = std::shared_ptr<const StructurePair>;
  /// For a pattern that an operator has `made` of its `parent`: an equal one whose layouts may
  /// exist already, or else itself. That is the parent, or a result that the parent keeps because
  /// it has come up twice, as the matrix of each step of a simulation does.
  static Shared recognised(const Shared& parent, Shared made);

 private:
  struct Mirror {
    Structure structure;
    runtime::NDArray sources;
  };

  const Mirror& mirror() const;

  Structure original_;
  Memo<std::monostate, Mirror> mirror_;
  Memo<std::pair<bool, const Inspection*>, runtime::NDArray> entry_numbers_;
  /// The hashes of the latest results, each in a place that it chooses, and the results that stay.
  mutable std::array<std::atomic<uint64_t>, 8> sightings_{};
  Memo<uint64_t, Shared> offspring_;
};

/// 1, 2, 3 and so on up to `count`.
runtime::NDArray counted(int64_t count, DataType dtype);

/// Another handle, through which nobody can write.
runtime::NDArray read_only(const runtime::NDArray& array);

}  // namespace tulle::topi::matrix
