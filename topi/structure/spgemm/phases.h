// The two phases of a sparse product, as each kind of device runs them.
#pragma once

#include <cstdint>
#include <memory>

#include "kernels/arithmetic.h"
#include "kernels/new_pattern.h"

namespace tulle::topi::spgemm {

/// The patterns of a · b, of which b has not many more columns than entries. A term is an entry of
/// a times an entry of b in the row that it names.
struct Factors {
  sparse::Pattern a;
  sparse::Pattern b;
  /// From unchecked_target.
  const Target& target;
  /// Reads them on its device, as a_indptr, a_indices, b_indptr and b_indices.
  Loops patterns;
  Arithmetic arithmetic = {};

  /// The terms before each group of `height` rows, and then their total.
  std::vector<int64_t> terms_before(int64_t height) const;
};

/// The terms that are worth a task on a CPU.
constexpr int64_t kLeastTask = 1 << 13;

/// Whether a pass over an array of this length would take longer than sorting so many terms.
inline bool is_thin(int64_t terms, int64_t length) { return (length - (1 << 17)) / 64 > terms; }

class Phases {
 public:
  Phases() = default;
  Phases(const Phases&) = delete;
  Phases& operator=(const Phases&) = delete;
  virtual ~Phases() = default;

  virtual int64_t terms() const = 0;
  /// It comes before `fill`, once.
  virtual void count(const NewPattern& product) = 0;
  /// `operands` is the factors' `patterns`. If the product has values, it also reads a_values and
  /// b_values, which have the type of the sums. Safe from any thread.
  virtual void fill(const NewPattern& product, Loops operands) const = 0;
};

std::unique_ptr<Phases> cpu_phases(const Factors& factors);

/// About 320 MB of workspace.
constexpr int64_t kGpuBatch = int64_t{1} << 22;

/// Works on rows that have `batch` terms and entries together, or on one row if that has more.
std::unique_ptr<Phases> gpu_phases(const Factors& factors, runtime::Device device,
                                   int64_t batch = kGpuBatch);

}  // namespace tulle::topi::spgemm
