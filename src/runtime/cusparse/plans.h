// What cuSPARSE works out about a pattern for one kind of product, and who keeps it.
#pragma once

#if TULLE_USE_CUDA

#include <memory>
#include <mutex>
#include <optional>

#include "runtime/cusparse/handle.h"

namespace tulle::runtime::cusparse {

struct Plan {
  /// Describes the matrix.
  Plan(const Csr& matrix, const Dense& dense, const Dense& result);

  std::unique_ptr<cusparseSpMatDescr, void (*)(cusparseSpMatDescr_t)> descriptor;
  /// Null until the first product. Preprocessing ties it to the descriptor.
  std::unique_ptr<cuda::Scratch> workspace;
};

/// The sole use of a plan, for one product with the matrix's values.
///
/// Only a pattern that keep_cusparse_plans vouches for gets the same plan again. Some versions of
/// cuSPARSE remember in a descriptor how they divided the rows, even without preprocessing
/// (CUSPARSE-1897), and other calls may bring another pattern at the same addresses. A graph gets
/// a plan of its own too, since it may run beside any stream.
class PlanLoan {
 public:
  PlanLoan(const cuda::Session& session, const Csr& matrix, const Dense& dense,
           const Dense& result);

  Plan& plan() const { return *plan_; }
  bool is_kept() const { return kept_ != nullptr; }

  struct Kept;

 private:
  std::shared_ptr<Kept> kept_;
  std::unique_lock<std::mutex> lock_;
  std::optional<Plan> own_;
  Plan* plan_ = nullptr;
};

}  // namespace tulle::runtime::cusparse

#endif
