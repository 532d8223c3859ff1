// The stand-in for cuSPARSE. Whatever is not defined here is found in the real library, which makes
// and validates descriptors without a GPU.
#include <cusparse.h>
#include <dlfcn.h>

#include <array>
#include <map>
#include <set>
#include <utility>

#include "driver.h"
#include "product.h"
#include "sparse_product.h"

namespace tulle::emulator {
namespace {

struct Context {
  int device;
  CUstream stream = nullptr;
};

auto& contexts = *new Handles<cusparseHandle_t, Context>;
auto& sparse_products = *new Handles<cusparseSpGEMMDescr_t, SparseProduct>;
/// The result of each. A real descriptor cannot be told its number of entries.
auto& results = *new std::map<cusparseSpGEMMDescr_t, cusparseConstSpMatDescr_t>;

auto& preprocessed = *new std::set<cusparseConstSpMatDescr_t>;
int preprocessings = 0;

/// Runs the body of an entry point as one of the driver's, whose state it uses.
cusparseStatus_t enter_library(const char* name, const std::function<void()>& body) {
  cusparseStatus_t status = CUSPARSE_STATUS_SUCCESS;
  const CUresult result = enter(name, [&] {
    try {
      body();
    } catch (const Refusal<cusparseStatus_t>& refusal) {
      if (!refusal.reason.empty()) report(text(name, ": ", refusal.reason));
      status = refusal.status;
    }
  });
  return result == CUDA_SUCCESS ? status : CUSPARSE_STATUS_EXECUTION_FAILED;
}

void check_descriptor(cusparseStatus_t status) {
  require(status == CUSPARSE_STATUS_SUCCESS, status, "an invalid descriptor");
}

uint64_t address_of(const void* array) { return reinterpret_cast<uint64_t>(array); }

SparseMatrix read(cusparseConstSpMatDescr_t descriptor, cusparseOperation_t operation) {
  SparseMatrix matrix = {};
  const void *offsets = nullptr, *coordinates = nullptr, *values = nullptr;
  cusparseIndexType_t coordinate_type = {};
  cusparseIndexBase_t base = {};
  check_descriptor(cusparseConstCsrGet(descriptor, &matrix.rows, &matrix.columns, &matrix.entries,
                                       &offsets, &coordinates, &values, &matrix.index_type,
                                       &coordinate_type, &base, &matrix.type));
  require(operation == CUSPARSE_OPERATION_NON_TRANSPOSE && base == CUSPARSE_INDEX_BASE_ZERO &&
              coordinate_type == matrix.index_type,
          CUSPARSE_STATUS_NOT_SUPPORTED,
          "only untransposed CSR with zero-based indices of one width is emulated");
  matrix.offsets = address_of(offsets);
  matrix.coordinates = address_of(coordinates);
  matrix.values = address_of(values);
  return matrix;
}

DenseMatrix read(cusparseConstDnVecDescr_t descriptor) {
  DenseMatrix vector = {0, 1, 1, 0};
  const void* values = nullptr;
  check_descriptor(cusparseConstDnVecGet(descriptor, &vector.rows, &values, &vector.type));
  vector.values = address_of(values);
  return vector;
}

DenseMatrix read(cusparseConstDnMatDescr_t descriptor, cusparseOperation_t operation) {
  DenseMatrix matrix = {0, 0, 0, 1};
  const void* values = nullptr;
  cusparseOrder_t order = {};
  check_descriptor(cusparseConstDnMatGet(descriptor, &matrix.rows, &matrix.columns,
                                         &matrix.row_stride, &values, &matrix.type, &order));
  matrix.values = address_of(values);
  if (order == CUSPARSE_ORDER_COL) std::swap(matrix.row_stride, matrix.column_stride);
  if (operation != CUSPARSE_OPERATION_NON_TRANSPOSE) {
    std::swap(matrix.rows, matrix.columns);
    std::swap(matrix.row_stride, matrix.column_stride);
  }
  return matrix;
}

Product checked(cusparseHandle_t handle, Product product, const void* alpha, const void* beta) {
  require(contexts[handle].device == current_device(), CUSPARSE_STATUS_INVALID_VALUE,
          "the handle was made in another context");
  product.check_shapes();
  const auto scalar = [&](const void* value) {
    require(value != nullptr, CUSPARSE_STATUS_INVALID_VALUE, "alpha or beta is null");
    return visit_type(product.type, [&](auto zero) {
      return Scalar(*static_cast<const decltype(zero)*>(value));
    });
  };
  product.alpha = scalar(alpha);
  product.beta = scalar(beta);
  return product;
}

Product vector_product(cusparseHandle_t handle, cusparseOperation_t operation, const void* alpha,
                       cusparseConstSpMatDescr_t a, cusparseConstDnVecDescr_t x, const void* beta,
                       cusparseDnVecDescr_t y, cudaDataType type, cusparseSpMVAlg_t algorithm) {
  require(algorithm == CUSPARSE_SPMV_ALG_DEFAULT || algorithm == CUSPARSE_SPMV_CSR_ALG1 ||
              algorithm == CUSPARSE_SPMV_CSR_ALG2,
          CUSPARSE_STATUS_NOT_SUPPORTED, "algorithm ", algorithm, " is not for CSR");
  return checked(handle, {read(a, operation), read(x), read(y), type}, alpha, beta);
}

Product matrix_product(cusparseHandle_t handle, cusparseOperation_t a_operation,
                       cusparseOperation_t b_operation, const void* alpha,
                       cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t b, const void* beta,
                       cusparseDnMatDescr_t c, cudaDataType type, cusparseSpMMAlg_t algorithm) {
  require(algorithm == CUSPARSE_SPMM_ALG_DEFAULT || algorithm == CUSPARSE_SPMM_CSR_ALG1 ||
              algorithm == CUSPARSE_SPMM_CSR_ALG2 || algorithm == CUSPARSE_SPMM_CSR_ALG3,
          CUSPARSE_STATUS_NOT_SUPPORTED, "algorithm ", algorithm, " is not for CSR");
  return checked(
      handle,
      {read(a, a_operation), read(b, b_operation), read(c, CUSPARSE_OPERATION_NON_TRANSPOSE), type},
      alpha, beta);
}

Product with_workspace(Product product, const void* workspace) {
  product.workspace = address_of(workspace);
  product.check_addresses();
  return product;
}

void preprocess(cusparseHandle_t handle, cusparseConstSpMatDescr_t a, const Product& product) {
  preprocessed.insert(a);
  ++preprocessings;
  find_stream(contexts[handle].stream).enqueue([product] { product.preprocess(); });
}

void enqueue(cusparseHandle_t handle, cusparseConstSpMatDescr_t a, Product product) {
  product.is_preprocessed = preprocessed.count(a) != 0;
  find_stream(contexts[handle].stream).enqueue([product] { product.run(); });
}

/// The arguments that the steps of SpGEMM share.
struct Gemm {
  cusparseHandle_t handle;
  cusparseOperation_t a_operation, b_operation;
  const void* alpha;
  cusparseConstSpMatDescr_t a, b;
  const void* beta;
  cusparseSpMatDescr_t c;
  cudaDataType type;
  cusparseSpGEMMAlg_t algorithm;
  cusparseSpGEMMDescr_t descriptor;

  /// Gives a, b and c.
  std::array<SparseMatrix, 3> checked() const {
    const SparseMatrix left = read(a, a_operation), right = read(b, b_operation);
    const SparseMatrix result = read(c, CUSPARSE_OPERATION_NON_TRANSPOSE);
    const auto as_dense = [](const SparseMatrix& matrix) {
      return DenseMatrix{matrix.rows, 1, 1, 0, 0, matrix.type};
    };
    // Types, rows and scalars are checked as in a product with a vector.
    const Product like =
        emulator::checked(handle, {left, as_dense(right), as_dense(result), type}, alpha, beta);
    require(right.columns == result.columns, CUSPARSE_STATUS_INVALID_VALUE, "b has ", right.columns,
            " columns, but c has ", result.columns);
    require(like.alpha == 1.0 && like.beta == 0.0 && algorithm == CUSPARSE_SPGEMM_DEFAULT,
            CUSPARSE_STATUS_NOT_SUPPORTED, "only a · b by the default algorithm is emulated");
    return {left, right, result};
  }

  /// A step that reads the factors waits for the stream.
  template <typename Step>
  void run(Step step, size_t* bytes, const void* workspace) const {
    const auto [left, right, result] = checked();
    find_stream(contexts[handle].stream).end().reach();
    const uint64_t needed = (sparse_products[descriptor].*step)(left, right, address_of(workspace));
    require(workspace == nullptr || *bytes >= needed, CUSPARSE_STATUS_INSUFFICIENT_RESOURCES,
            "the workspace is too small");
    *bytes = needed;
    results[descriptor] = c;
  }
};

}  // namespace

extern "C" {

cusparseStatus_t cusparseCreate(cusparseHandle_t* handle) {
  return enter_library(__func__, [&] {
    *handle = contexts.add(std::make_shared<Context>(Context{current_device()}));
  });
}

cusparseStatus_t cusparseDestroy(cusparseHandle_t handle) {
  return enter_library(__func__, [&] { contexts.remove(handle); });
}

/// For tests.
int emulator_preprocessings() { return preprocessings; }

cusparseStatus_t cusparseDestroySpMat(cusparseConstSpMatDescr_t descriptor) {
  static void* const real = dlsym(dlopen(REAL_LIBRARY, RTLD_LAZY | RTLD_NOLOAD), __func__);
  enter(__func__, [&] { preprocessed.erase(descriptor); });
  return reinterpret_cast<decltype(&cusparseDestroySpMat)>(real)(descriptor);
}

cusparseStatus_t cusparseGetVersion(cusparseHandle_t, int* version) {
  *version = CUSPARSE_VERSION;
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseSetStream(cusparseHandle_t handle, cudaStream_t stream) {
  return enter_library(__func__, [&] { contexts[handle].stream = stream; });
}

cusparseStatus_t cusparseSpMV_bufferSize(cusparseHandle_t handle, cusparseOperation_t operation,
                                         const void* alpha, cusparseConstSpMatDescr_t a,
                                         cusparseConstDnVecDescr_t x, const void* beta,
                                         cusparseDnVecDescr_t y, cudaDataType type,
                                         cusparseSpMVAlg_t algorithm, size_t* bytes) {
  return enter_library(__func__, [&] {
    *bytes =
        vector_product(handle, operation, alpha, a, x, beta, y, type, algorithm).workspace_bytes();
  });
}

cusparseStatus_t cusparseSpMV_preprocess(cusparseHandle_t handle, cusparseOperation_t operation,
                                         const void* alpha, cusparseConstSpMatDescr_t a,
                                         cusparseConstDnVecDescr_t x, const void* beta,
                                         cusparseDnVecDescr_t y, cudaDataType type,
                                         cusparseSpMVAlg_t algorithm, void* workspace) {
  return enter_library(__func__, [&] {
    preprocess(
        handle, a,
        with_workspace(vector_product(handle, operation, alpha, a, x, beta, y, type, algorithm),
                       workspace));
  });
}

cusparseStatus_t cusparseSpMV(cusparseHandle_t handle, cusparseOperation_t operation,
                              const void* alpha, cusparseConstSpMatDescr_t a,
                              cusparseConstDnVecDescr_t x, const void* beta, cusparseDnVecDescr_t y,
                              cudaDataType type, cusparseSpMVAlg_t algorithm, void* workspace) {
  return enter_library(__func__, [&] {
    const Product product =
        vector_product(handle, operation, alpha, a, x, beta, y, type, algorithm);
    enqueue(handle, a, with_workspace(product, workspace));
  });
}

cusparseStatus_t cusparseSpMM_bufferSize(cusparseHandle_t handle, cusparseOperation_t a_operation,
                                         cusparseOperation_t b_operation, const void* alpha,
                                         cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t b,
                                         const void* beta, cusparseDnMatDescr_t c,
                                         cudaDataType type, cusparseSpMMAlg_t algorithm,
                                         size_t* bytes) {
  return enter_library(__func__, [&] {
    *bytes = matrix_product(handle, a_operation, b_operation, alpha, a, b, beta, c, type, algorithm)
                 .workspace_bytes();
  });
}

cusparseStatus_t cusparseSpMM_preprocess(cusparseHandle_t handle, cusparseOperation_t a_operation,
                                         cusparseOperation_t b_operation, const void* alpha,
                                         cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t b,
                                         const void* beta, cusparseDnMatDescr_t c,
                                         cudaDataType type, cusparseSpMMAlg_t algorithm,
                                         void* workspace) {
  return enter_library(__func__, [&] {
    preprocess(handle, a,
               with_workspace(matrix_product(handle, a_operation, b_operation, alpha, a, b, beta, c,
                                             type, algorithm),
                              workspace));
  });
}

cusparseStatus_t cusparseSpMM(cusparseHandle_t handle, cusparseOperation_t a_operation,
                              cusparseOperation_t b_operation, const void* alpha,
                              cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t b,
                              const void* beta, cusparseDnMatDescr_t c, cudaDataType type,
                              cusparseSpMMAlg_t algorithm, void* workspace) {
  return enter_library(__func__, [&] {
    const Product product =
        matrix_product(handle, a_operation, b_operation, alpha, a, b, beta, c, type, algorithm);
    enqueue(handle, a, with_workspace(product, workspace));
  });
}

cusparseStatus_t cusparseSpGEMM_createDescr(cusparseSpGEMMDescr_t* descriptor) {
  return enter_library(
      __func__, [&] { *descriptor = sparse_products.add(std::make_shared<SparseProduct>()); });
}

cusparseStatus_t cusparseSpGEMM_destroyDescr(cusparseSpGEMMDescr_t descriptor) {
  return enter_library(__func__, [&] {
    sparse_products.remove(descriptor);
    results.erase(descriptor);
  });
}

cusparseStatus_t cusparseSpGEMM_workEstimation(
    cusparseHandle_t handle, cusparseOperation_t a_operation, cusparseOperation_t b_operation,
    const void* alpha, cusparseConstSpMatDescr_t a, cusparseConstSpMatDescr_t b, const void* beta,
    cusparseSpMatDescr_t c, cudaDataType type, cusparseSpGEMMAlg_t algorithm,
    cusparseSpGEMMDescr_t descriptor, size_t* bytes, void* workspace) {
  const Gemm gemm{handle, a_operation, b_operation, alpha,     a,         b,
                  beta,   c,           type,        algorithm, descriptor};
  return enter_library(__func__, [&] { gemm.run(&SparseProduct::estimate, bytes, workspace); });
}

cusparseStatus_t cusparseSpGEMM_compute(cusparseHandle_t handle, cusparseOperation_t a_operation,
                                        cusparseOperation_t b_operation, const void* alpha,
                                        cusparseConstSpMatDescr_t a, cusparseConstSpMatDescr_t b,
                                        const void* beta, cusparseSpMatDescr_t c, cudaDataType type,
                                        cusparseSpGEMMAlg_t algorithm,
                                        cusparseSpGEMMDescr_t descriptor, size_t* bytes,
                                        void* workspace) {
  const Gemm gemm{handle, a_operation, b_operation, alpha,     a,         b,
                  beta,   c,           type,        algorithm, descriptor};
  return enter_library(__func__, [&] { gemm.run(&SparseProduct::compute, bytes, workspace); });
}

cusparseStatus_t cusparseSpGEMM_copy(cusparseHandle_t handle, cusparseOperation_t a_operation,
                                     cusparseOperation_t b_operation, const void* alpha,
                                     cusparseConstSpMatDescr_t a, cusparseConstSpMatDescr_t b,
                                     const void* beta, cusparseSpMatDescr_t c, cudaDataType type,
                                     cusparseSpGEMMAlg_t algorithm,
                                     cusparseSpGEMMDescr_t descriptor) {
  const Gemm gemm{handle, a_operation, b_operation, alpha,     a,         b,
                  beta,   c,           type,        algorithm, descriptor};
  return enter_library(__func__, [&] {
    find_stream(contexts[handle].stream)
        .enqueue([product = sparse_products[descriptor], result = gemm.checked()[2]] {
          product.copy_to(result);
        });
  });
}

cusparseStatus_t cusparseSpMatGetSize(cusparseConstSpMatDescr_t descriptor, int64_t* rows,
                                      int64_t* columns, int64_t* entries) {
  return enter_library(__func__, [&] {
    const SparseMatrix matrix = read(descriptor, CUSPARSE_OPERATION_NON_TRANSPOSE);
    *rows = matrix.rows;
    *columns = matrix.columns;
    *entries = matrix.entries;
    for (const auto& [product, result] : results) {
      if (result == descriptor && sparse_products[product].is_computed())
        *entries = sparse_products[product].entries();
    }
  });
}

}  // extern "C"

}  // namespace tulle::emulator
