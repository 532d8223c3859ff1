// The two phases of a sparse product, as each kind of device runs them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "tulle/base/target.h"
#include "tulle/sparse/pattern.h"

namespace tulle::topi::spgemm {

/// The patterns of a · b. Neither is empty, and b has not many more columns than entries.
struct Factors {
  sparse::Pattern a;
  sparse::Pattern b;
  /// From unchecked_target.
  const Target& target;
  runtime::Device device;
};

/// The values of both factors and room for those of the product, all of one type and on the host.
struct Values {
  runtime::NDArray a;
  runtime::NDArray b;
  runtime::NDArray product;
};

/// A term is an entry of a times an entry of b in the row that it names.
class Phases {
 public:
  Phases() = default;
  Phases(const Phases&) = delete;
  Phases& operator=(const Phases&) = delete;
  virtual ~Phases() = default;

  virtual int64_t terms() const = 0;
  /// The offsets of the product's rows, as int64 on the host. It comes before the others, once.
  virtual runtime::NDArray count() = 0;
  /// Writes the indices of `product`, which has those offsets, and its values if there are any.
  virtual void fill(const sparse::Pattern& product, const std::optional<Values>& values) const = 0;
  /// Writes the values alone, for a `product` that has been filled. Safe from any thread.
  virtual void refill(const sparse::Pattern& product, const Values& values) const = 0;
};

std::unique_ptr<Phases> cpu_phases(const Factors& factors);

/// About 320 MB of workspace.
constexpr int64_t kGpuBatch = int64_t{1} << 22;

/// Works on rows that have `batch` terms and entries together, or on one row if that has more.
std::unique_ptr<Phases> gpu_phases(const Factors& factors, int64_t batch = kGpuBatch);

}  // namespace tulle::topi::spgemm
