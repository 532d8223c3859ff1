#include "runtime/cusparse/plans.h"

#if TULLE_USE_CUDA

#include <map>
#include <tuple>
#include <utility>

namespace tulle::runtime {
namespace cusparse {

struct PlanLoan::Kept {
  using Key = std::tuple<cuda::StreamKey, cudaDataType, int64_t, int64_t, cusparseOrder_t, int64_t,
                         cusparseOrder_t, int64_t>;

  std::mutex mutex;
  std::map<Key, Plan> plans;
};

namespace {

/// Each has a workspace, and a stream of batches can bring any number of widths.
constexpr size_t kMostPlans = 16;

/// By the addresses of the offsets and the coordinates. Never destroyed, as matrices may end later.
struct Vouched {
  using Addresses = std::pair<const void*, const void*>;

  static Vouched& get() {
    static auto* const instance = new Vouched;
    return *instance;
  }

  std::mutex mutex;
  std::map<Addresses, std::weak_ptr<PlanLoan::Kept>> patterns;
};

/// Takes its entry with it.
struct Voucher {
  explicit Voucher(Vouched::Addresses addresses) : addresses(std::move(addresses)) {}
  Voucher(const Voucher&) = delete;
  Voucher& operator=(const Voucher&) = delete;
  ~Voucher() {
    cuda::clean_up([this] {
      auto& [mutex, patterns] = Vouched::get();
      const std::lock_guard lock(mutex);
      const auto found = patterns.find(addresses);
      if (found != patterns.end() && found->second.expired()) patterns.erase(found);
    });
  }

  Vouched::Addresses addresses;
  PlanLoan::Kept kept;
};

void destroy(cusparseSpMatDescr_t descriptor) {
  cuda::clean_up([&] { api().cusparseDestroySpMat(descriptor); });
}

}  // namespace

Plan::Plan(const Csr& matrix, const Dense& dense, const Dense& result)
    : descriptor(nullptr, destroy) {
  cusparseSpMatDescr_t made = nullptr;
  check(api().cusparseCreateCsr(&made, result.rows, dense.rows, matrix.entries, matrix.indptr,
                                matrix.indices, matrix.data, matrix.index_type, matrix.index_type,
                                CUSPARSE_INDEX_BASE_ZERO, result.type),
        "describe a sparse matrix");
  descriptor.reset(made);
}

PlanLoan::PlanLoan(const cuda::Session& session, const Csr& matrix, const Dense& dense,
                   const Dense& result) {
  if (!session.capture()) {
    auto& [mutex, patterns] = Vouched::get();
    const std::lock_guard lock(mutex);
    const auto found = patterns.find({matrix.indptr, matrix.indices});
    if (found != patterns.end()) kept_ = found->second.lock();
  }
  if (!kept_) {
    plan_ = &own_.emplace(matrix, dense, result);
    return;
  }
  lock_ = std::unique_lock(kept_->mutex);
  const Kept::Key key{session.stream_key(), result.type,   dense.rows,   dense.columns,
                      dense.order,          dense.leading, result.order, result.leading};
  if (kept_->plans.size() >= kMostPlans && kept_->plans.count(key) == 0) kept_->plans.clear();
  plan_ = &kept_->plans.try_emplace(key, matrix, dense, result).first->second;
  check(api().cusparseSpMatSetValues(plan_->descriptor.get(), matrix.data),
        "describe a sparse matrix");
}

}  // namespace cusparse

std::shared_ptr<void> keep_cusparse_plans(const void* indptr, const void* indices) {
  auto& [mutex, patterns] = cusparse::Vouched::get();
  const std::lock_guard lock(mutex);
  auto& entry = patterns[{indptr, indices}];
  std::shared_ptr<cusparse::PlanLoan::Kept> kept = entry.lock();
  if (kept) return kept;
  const auto voucher = std::make_shared<cusparse::Voucher>(std::pair(indptr, indices));
  entry = kept = {voucher, &voucher->kept};
  return kept;
}

}  // namespace tulle::runtime

#endif
