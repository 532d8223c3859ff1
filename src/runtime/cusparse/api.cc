#include "runtime/cusparse/api.h"

#if TULLE_USE_CUDA

#include "runtime/cuda/library.h"
#include "tulle/base/error.h"
#include "tulle/base/process.h"

namespace tulle::runtime::cusparse {

const Api& api() {
  return made_once([] {
    const cuda::Library& library = cuda::Library::get(cuda::Library::Kind::kCusparse);
    Api bound;
#define TULLE_BIND(symbol) library.bind(bound.symbol, #symbol);
    TULLE_CUSPARSE_SYMBOLS(TULLE_BIND)
#undef TULLE_BIND
    if (const char* const name = "cusparseSpMV_preprocess"; library.find(name) != nullptr)
      library.bind(bound.preprocess_spmv, name);
    return bound;
  });
}

void throw_status(cusparseStatus_t status, const char* action) {
  const std::string text =
      concat("cuSPARSE cannot ", action, ": ", api().cusparseGetErrorString(status), " (status ",
             static_cast<int>(status), ")");
  if (status == CUSPARSE_STATUS_ALLOC_FAILED) throw MemoryError(text);
  throw Error(text);
}

}  // namespace tulle::runtime::cusparse

#endif
