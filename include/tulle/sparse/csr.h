// Compressed sparse rows on the host, as the readers of files give them.
#pragma once

#include <complex>
#include <cstdint>
#include <variant>
#include <vector>

namespace tulle::sparse {

/// Row `i` holds the positions `indptr[i] .. indptr[i + 1]`, whose coordinates strictly increase.
template <typename Index, typename Value>
struct Csr {
  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<Index> indptr;
  std::vector<Index> indices;
  std::vector<Value> data;
};

/// A matrix whose types are known only at run time.
using AnyCsr = std::variant<Csr<int32_t, float>, Csr<int32_t, double>, Csr<int32_t, int64_t>,
                            Csr<int64_t, float>, Csr<int64_t, double>, Csr<int64_t, int64_t>,
                            Csr<int32_t, std::complex<double>>, Csr<int64_t, std::complex<double>>>;

}  // namespace tulle::sparse
