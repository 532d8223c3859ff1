#include "runtime/cusparse/handle.h"

#if TULLE_USE_CUDA

#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <utility>

#include "runtime/cusparse/plans.h"

namespace tulle::runtime::cusparse {
namespace {

/// The descriptors of one operand, made again only when more than its address changes.
class DenseDescriptors {
 public:
  cusparseDnVecDescr_t vector(const Dense& dense) {
    if (vector_ != nullptr && vector_layout_ == layout_of(dense)) {
      check(api().cusparseDnVecSetValues(vector_, dense.values), "describe a vector");
      return vector_;
    }
    if (vector_ != nullptr)
      check(api().cusparseDestroyDnVec(std::exchange(vector_, nullptr)), "release a vector");
    cusparseDnVecDescr_t made = nullptr;
    check(api().cusparseCreateDnVec(&made, dense.rows, dense.values, dense.type),
          "describe a vector");
    vector_layout_ = layout_of(dense);
    return vector_ = made;
  }

  cusparseDnMatDescr_t matrix(const Dense& dense) {
    if (matrix_ != nullptr && matrix_layout_ == layout_of(dense)) {
      check(api().cusparseDnMatSetValues(matrix_, dense.values), "describe a dense matrix");
      return matrix_;
    }
    if (matrix_ != nullptr)
      check(api().cusparseDestroyDnMat(std::exchange(matrix_, nullptr)), "release a dense matrix");
    cusparseDnMatDescr_t made = nullptr;
    check(api().cusparseCreateDnMat(&made, dense.rows, dense.columns, dense.leading, dense.values,
                                    dense.type, dense.order),
          "describe a dense matrix");
    matrix_layout_ = layout_of(dense);
    return matrix_ = made;
  }

 private:
  using Layout = std::tuple<cudaDataType, int64_t, int64_t, int64_t, cusparseOrder_t>;

  static Layout layout_of(const Dense& dense) {
    return {dense.type, dense.rows, dense.columns, dense.leading, dense.order};
  }

  cusparseDnVecDescr_t vector_ = nullptr;
  cusparseDnMatDescr_t matrix_ = nullptr;
  Layout vector_layout_;
  Layout matrix_layout_;
};

}  // namespace

struct Handle::State {
  cusparseHandle_t handle = nullptr;
  CUstream stream = nullptr;
  DenseDescriptors dense;
  DenseDescriptors result;
};

namespace {

/// One thread's handles, by device. A thread that ends leaves them to later ones: to create a
/// handle takes long, and to destroy one needs a context and waits for the device.
class ThreadHandles {
 public:
  ThreadHandles() = default;
  ThreadHandles(const ThreadHandles&) = delete;
  ThreadHandles& operator=(const ThreadHandles&) = delete;
  ~ThreadHandles() {
    if (!cuda::driver_is_alive()) return;
    const std::lock_guard lock(spare().mutex);
    spare().states.merge(states_);
  }

  Handle::State& of(int device) {
    if (const auto found = states_.find(device); found != states_.end()) return found->second;
    const std::lock_guard lock(spare().mutex);
    if (States::node_type left = spare().states.extract(device))
      return states_.insert(std::move(left))->second;
    Handle::State state;
    check(api().cusparseCreate(&state.handle), "create a handle");
    return states_.emplace(device, state)->second;
  }

 private:
  using States = std::multimap<int, Handle::State>;
  struct Spare {
    std::mutex mutex;
    States states;
  };

  /// Never destroyed, since threads may end after the static objects.
  static Spare& spare() {
    static auto* const instance = new Spare;
    return *instance;
  }

  States states_;
};

thread_local ThreadHandles handles;

}  // namespace

Handle::Handle(const cuda::Session& session)
    : session_(session), state_(handles.of(session.device().id)) {
  if (state_.stream == session.stream()) return;
  check(api().cusparseSetStream(state_.handle, session.stream()), "use the stream");
  state_.stream = session.stream();
}

cusparseHandle_t Handle::get() const { return state_.handle; }

void Handle::multiply(const Csr& matrix, const Dense& dense, const Dense& result) const {
  const cudaDataType type = result.type;
  const bool is_vector = result.columns == 1 && dense.order == CUSPARSE_ORDER_COL &&
                         result.order == CUSPARSE_ORDER_COL;
  // Each algorithm is the fastest for one order of the operand that it gathers from.
  const cusparseSpMMAlg_t algorithm =
      dense.order == CUSPARSE_ORDER_ROW ? CUSPARSE_SPMM_CSR_ALG2 : CUSPARSE_SPMM_CSR_ALG1;
  // Not every version takes two orders at once. The same memory in the other order is the
  // transpose.
  const bool flipped = dense.order != result.order;
  Dense stored = dense;
  stored.order = result.order;
  if (flipped) std::swap(stored.rows, stored.columns);

  const PlanLoan loan(session_, matrix, dense, result);
  Plan& plan = loan.plan();
  const auto call = [&](auto for_vector, auto for_matrix, auto* last, const char* action) {
    check(is_vector
              ? for_vector(state_.handle, kAsIs, one(type), plan.descriptor.get(),
                           state_.dense.vector(dense), &kZero, state_.result.vector(result), type,
                           CUSPARSE_SPMV_CSR_ALG1, last)
              : for_matrix(state_.handle, kAsIs, flipped ? CUSPARSE_OPERATION_TRANSPOSE : kAsIs,
                           one(type), plan.descriptor.get(), state_.dense.matrix(stored), &kZero,
                           state_.result.matrix(result), type, algorithm, last),
          action);
  };
  if (!plan.workspace) {
    size_t bytes = 0;
    call(api().cusparseSpMV_bufferSize, api().cusparseSpMM_bufferSize, &bytes,
         "size the workspace of a product");
    auto workspace = std::make_unique<cuda::Scratch>(session_, static_cast<int64_t>(bytes),
                                                     "cuSPARSE's workspace");
    if (loan.is_kept() && (!is_vector || api().preprocess_spmv != nullptr)) {
      call(api().preprocess_spmv, api().cusparseSpMM_preprocess, workspace->data(),
           "preprocess a product");
    }
    plan.workspace = std::move(workspace);
  }
  for (const void* array :
       {matrix.data, matrix.indices, matrix.indptr, dense.values, result.values})
    session_.uses(array);
  call(api().cusparseSpMV, api().cusparseSpMM, plan.workspace->data(), "run a product");
}

}  // namespace tulle::runtime::cusparse

#endif
