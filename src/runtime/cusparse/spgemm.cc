#include "tulle/base/error.h"
#include "tulle/runtime/cusparse.h"

#if TULLE_USE_CUDA

#include <algorithm>
#include <memory>

#include "runtime/cusparse/handle.h"
#include "tulle/runtime/stats.h"

namespace tulle::runtime {
namespace cusparse {
namespace {

// cuSPARSE numbers the terms in 32 bits, and overflows close to the end of their range.
constexpr int64_t kSizeLimit = int64_t{1} << 30;
constexpr DataType kIndex = DataType::signed_int(32);

using Descriptor = std::unique_ptr<cusparseSpMatDescr, decltype(Api::cusparseDestroySpMat)>;
using Progress = std::unique_ptr<cusparseSpGEMMDescr, decltype(Api::cusparseSpGEMM_destroyDescr)>;

int64_t rows_of(const CsrArrays& matrix) { return matrix.indptr.size() - 1; }

bool is_supported(const CsrArrays& matrix, DataType type) {
  return matrix.data.dtype() == type && type.is_inexact() && type.bits >= 32 &&
         matrix.indices.dtype() == kIndex && matrix.indptr.dtype() == kIndex &&
         std::max({rows_of(matrix), matrix.columns, matrix.indices.size()}) < kSizeLimit;
}

CsrArrays copy_to(Device device, const CsrArrays& matrix) {
  return {matrix.columns, matrix.data.copy(device), matrix.indices.copy(device),
          matrix.indptr.copy(device)};
}

Descriptor describe(int64_t rows, int64_t columns, const Csr& matrix, cudaDataType type) {
  cusparseSpMatDescr_t made = nullptr;
  check(api().cusparseCreateCsr(&made, rows, columns, matrix.entries, matrix.indptr, matrix.indices,
                                matrix.data, matrix.index_type, matrix.index_type,
                                CUSPARSE_INDEX_BASE_ZERO, type),
        "describe a sparse matrix");
  return {made, api().cusparseDestroySpMat};
}

Descriptor describe(const CsrArrays& matrix, cudaDataType type) {
  return describe(rows_of(matrix), matrix.columns,
                  {matrix.data.data(), matrix.indices.data(), matrix.indptr.data(),
                   CUSPARSE_INDEX_32I, matrix.indices.size()},
                  type);
}

/// Throws MemoryError for any lack of resources.
CsrArrays multiply(const cuda::Session& session, const CsrArrays& a, const CsrArrays& b) {
  const Handle handle(session);
  const Device device = session.device();
  const cudaDataType type = value_type(a.data.tensor().dtype);
  const NDArray indptr = NDArray::empty(a.indptr.shape(), kIndex, device);
  const Descriptor left = describe(a, type);
  const Descriptor right = describe(b, type);
  const Descriptor product =
      describe(rows_of(a), b.columns, {nullptr, nullptr, indptr.data()}, type);
  cusparseSpGEMMDescr_t made = nullptr;
  check(api().cusparseSpGEMM_createDescr(&made), "start SpGEMM");
  const Progress progress(made, api().cusparseSpGEMM_destroyDescr);

  const auto call = [&](auto function, auto... workspace) {
    const cusparseStatus_t status =
        function(handle.get(), kAsIs, kAsIs, one(type), left.get(), right.get(), &kZero,
                 product.get(), type, CUSPARSE_SPGEMM_DEFAULT, made, workspace...);
    check(status == CUSPARSE_STATUS_INSUFFICIENT_RESOURCES ? CUSPARSE_STATUS_ALLOC_FAILED : status,
          "run SpGEMM");
  };
  // A step first says what it needs. Its workspace stays until the result has been copied out.
  const auto step = [&](auto function) {
    size_t bytes = 0;
    call(function, &bytes, nullptr);
    auto workspace = std::make_unique<cuda::Scratch>(session, static_cast<int64_t>(bytes),
                                                     "cuSPARSE's workspace");
    call(function, &bytes, workspace->data());
    return workspace;
  };
  const auto estimate = step(api().cusparseSpGEMM_workEstimation);
  const auto terms = step(api().cusparseSpGEMM_compute);

  int64_t rows = 0;
  int64_t columns = 0;
  int64_t entries = 0;
  check(api().cusparseSpMatGetSize(product.get(), &rows, &columns, &entries), "size a product");
  CsrArrays result{b.columns, NDArray::empty({entries}, a.data.dtype(), device),
                   NDArray::empty({entries}, kIndex, device), indptr};
  check(api().cusparseCsrSetPointers(product.get(), indptr.data(), result.indices.data(),
                                     result.data.data()),
        "describe a product");
  call(api().cusparseSpGEMM_copy);
  session.wait();
  return result;
}

}  // namespace
}  // namespace cusparse

std::optional<CsrArrays> cusparse_spgemm(const CsrArrays& a, const CsrArrays& b, int64_t terms,
                                         Device device) {
  const DataType type = a.data.dtype();
  if (!cusparse::is_supported(a, type) || !cusparse::is_supported(b, type) || terms <= 0 ||
      terms >= cusparse::kSizeLimit) {
    return {};
  }
  const cuda::Session session(device);
  count(Counter::kExternCalls);
  try {
    return cusparse::multiply(session, cusparse::copy_to(device, a), cusparse::copy_to(device, b));
  } catch (const MemoryError&) {
    return {};
  }
}

}  // namespace tulle::runtime

#else

namespace tulle::runtime {

std::optional<CsrArrays> cusparse_spgemm(const CsrArrays& /*a*/, const CsrArrays& /*b*/,
                                         int64_t /*terms*/, Device /*device*/) {
  throw OSError("this build of Tulle cannot call cuSPARSE. Configure it with -DTULLE_USE_CUDA=ON.");
}

}  // namespace tulle::runtime

#endif
