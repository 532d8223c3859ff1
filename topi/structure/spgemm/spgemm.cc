// What a sparse product does on any device: checks, types, sizes and the result's arrays.
#include "tulle/topi/spgemm.h"

#include <algorithm>
#include <cstring>

#include "kernels/launcher.h"
#include "structure/algebra/arrays.h"
#include "structure/spgemm/phases.h"
#include "tulle/base/error.h"
#include "tulle/runtime/cusparse.h"
#include "tulle/sparse/convert.h"
#include "tulle/topi/layouts.h"

namespace tulle::topi {
namespace {

using algebra::index_type_holding;
using runtime::NDArray;
using sparse::Pattern;

// A workspace as long as a row of b is fine up to this length, plus this many times b's entries.
constexpr int64_t kNarrowColumns = 1 << 16;
constexpr int64_t kColumnsPerEntry = 4;
// Fewer terms take no time worth saving, and fewer entries no memory worth asking about.
constexpr int64_t kManyTerms = int64_t{1} << 30;
constexpr int64_t kManyEntries = int64_t{1} << 24;

void check_factors(const SparseMatrix& a, const SparseMatrix& b) {
  if (a.columns() != b.rows()) {
    throw ValueError("matmul: the shapes (", a.rows(), ", ", a.columns(), ") and (", b.rows(), ", ",
                     b.columns(), ") do not fit: a has ", a.columns(), " columns, but b has ",
                     b.rows(), " rows");
  }
  if (a.device() != b.device()) {
    throw ValueError("matmul: a is on ", a.device().name(), ", but b is on ", b.device().name(),
                     ". Move one of them with to().");
  }
}

DataType result_type(const SparseMatrix& a, const SparseMatrix& b) {
  return b.is_pattern() ? b.result_type(a.dtype()) : a.result_type(b.dtype());
}

DataType summed_in(DataType result) { return sum_type(result, result); }

NDArray as_type(const NDArray& array, DataType type) {
  return array.dtype() == type ? array
                               : sparse::convert_values(array, type, sparse::Overflow::kInfinity);
}

/// Each array may fit the machine where all together do not. Memory that is never touched is free.
void require_room(int64_t entries, int64_t bytes_each, const char* bound) {
  if (entries < kManyEntries) return;
  try {
    NDArray::empty({entries, bytes_each}, DataType::unsigned_int(8));
  } catch (const MemoryError&) {
    throw MemoryError("matmul: the product has ", bound, entries, " entries of ", bytes_each,
                      " bytes, which do not fit in memory");
  }
}

/// A row of the product is at least as long as each row of b that it takes in.
int64_t least_entries(const Pattern& a, const Pattern& b) {
  int64_t total = 0;
  a.visit([&](const auto* indptr, const auto* indices) {
    b.visit([&](const auto* offsets, const auto* /*columns*/) {
      for (int64_t row = 0; row < a.rows; ++row) {
        int64_t longest = 0;
        for (int64_t at = indptr[row]; at < indptr[row + 1]; ++at)
          longest = std::max<int64_t>(longest, offsets[indices[at] + 1] - offsets[indices[at]]);
        if (__builtin_add_overflow(total, longest, &total))
          throw MemoryError("matmul: the product has more than 2^63 entries");
      }
    });
  });
  return total;
}

/// Leaves out the columns that have no entry, and gives the former number of each that stays.
NDArray drop_empty_columns(Pattern& pattern) {
  const NDArray used = pattern.indices.copy();
  const NDArray renumbered = NDArray::empty(used.shape(), used.dtype());
  pattern.visit([&](const auto* /*indptr*/, const auto* indices) {
    using Index = std::decay_t<decltype(*indices)>;
    auto* first = used.data<Index>();
    std::sort(first, first + used.size());
    Index* last = std::unique(first, first + used.size());
    std::transform(indices, indices + used.size(), renumbered.data<Index>(),
                   [&](Index column) { return std::lower_bound(first, last, column) - first; });
    pattern.columns = last - first;
  });
  pattern.indices = renumbered;
  return used.view({pattern.columns}, {1});
}

/// The steps of one product: `count`, `fill`, and then `refill` any number of times.
class Multiplication {
 public:
  Multiplication(const SparseMatrix& a, const SparseMatrix& b)
      : factors_{a.pattern(), b.pattern(), unchecked_target(a.target()), a.device()},
        columns_(b.columns()) {
    if (a.entries() == 0 || b.entries() == 0) return;
    if (columns_ > kNarrowColumns + kColumnsPerEntry * b.entries())
      used_columns_ = drop_empty_columns(factors_.b);
    phases_ = a.device().is_cpu() ? spgemm::cpu_phases(factors_) : spgemm::gpu_phases(factors_);
    if (phases_->terms() == 0) phases_.reset();
  }

  /// The whole product of these values, if cuSPARSE is asked for and can make it.
  std::optional<sparse::Compressed> by_cusparse(const NDArray& a, const NDArray& b) const {
    if (!phases_ || !factors_.target.uses("cusparse")) return {};
    refuse_hopeless(a.dtype().bytes());
    const auto csr = [](const Pattern& pattern, const NDArray& data) {
      return runtime::CsrArrays{pattern.columns, data, pattern.indices, pattern.indptr};
    };
    const std::optional<runtime::CsrArrays> made = runtime::cusparse_spgemm(
        csr(factors_.a, a), csr(factors_.b, b), phases_->terms(), factors_.device);
    if (!made) return {};
    // Reports differ on whether its rows are sorted.
    const sparse::Compressed sorted = sparse::compress_rows(
        factors_.a.rows, made->columns, made->data, made->indices, made->indptr, a.dtype());
    return sparse::Compressed{with_all_columns(sorted.pattern), sorted.data};
  }

  /// Counts the entries, and allocates their indices if values of `bytes` each fit beside them.
  void count(int64_t bytes) {
    const int64_t rows = factors_.a.rows;
    refuse_hopeless(bytes);
    const NDArray offsets =
        phases_ ? phases_->count() : NDArray::empty({rows + 1}, DataType::signed_int(64));
    if (!phases_) std::fill_n(offsets.data<int64_t>(), rows + 1, 0);
    const int64_t entries = offsets.data<int64_t>()[rows];
    const DataType index = index_type_holding({rows, columns_, entries});
    require_room(entries, bytes + int64_t{index.bytes()} * (used_columns_ ? 2 : 1), "");
    product_ = Pattern{rows, factors_.b.columns, as_type(offsets, index),
                       NDArray::empty({entries}, index)};
  }

  spgemm::Values values_for(const NDArray& a, const NDArray& b) const {
    return {a, b, NDArray::empty({product().entries()}, a.dtype())};
  }

  Pattern fill(const std::optional<spgemm::Values>& values) const {
    if (phases_) phases_->fill(product(), values);
    return with_all_columns(product());
  }

  void refill(const spgemm::Values& values) const {
    if (phases_) phases_->refill(product(), values);
  }

 private:
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): `count` comes first.
  const Pattern& product() const { return product_.value(); }

  /// Counting a result far beyond the machine's memory would itself take long.
  void refuse_hopeless(int64_t bytes) const {
    if (!phases_ || phases_->terms() < kManyTerms) return;
    const int64_t entries = least_entries(factors_.a, factors_.b);
    require_room(entries, bytes + index_type_holding({entries}).bytes(), "at least ");
  }

  Pattern with_all_columns(const Pattern& pattern) const {
    if (!used_columns_) return pattern;
    const DataType index = index_type_holding({pattern.rows, columns_, pattern.entries()});
    return {pattern.rows, columns_, as_type(pattern.indptr, index),
            sparse::gather(as_type(*used_columns_, index), pattern.indices)};
  }

  spgemm::Factors factors_;
  int64_t columns_;
  /// If factors_.b has fewer columns than b, which those are.
  std::optional<NDArray> used_columns_;
  /// Null if there is no term.
  std::unique_ptr<spgemm::Phases> phases_;
  /// With the columns of factors_.b.
  std::optional<Pattern> product_;
};

bool same_numbers(const NDArray& x, const NDArray& y) {
  if (x.size() != y.size()) return false;
  return x.data() == y.data() ||
         std::memcmp(x.data(), as_type(y, x.dtype()).data(), x.size() * x.dtype().bytes()) == 0;
}

void require_pattern(const char* name, const Pattern& given, const Pattern& first) {
  if (given.columns == first.columns && same_numbers(given.indptr, first.indptr) &&
      same_numbers(given.indices, first.indices)) {
    return;
  }
  throw ValueError("matmul: ", name, " must have the pattern that the symbolic product was made ",
                   "for, of shape (", first.rows, ", ", first.columns, ") with ", first.entries(),
                   " entries, but has another, of shape (", given.rows, ", ", given.columns,
                   ") with ", given.entries(), " entries");
}

}  // namespace

SparseMatrix multiply(const SparseMatrix& a, const SparseMatrix& b) {
  check_factors(a, b);
  const DataType type = result_type(a, b);
  const NDArray left = as_type(a.data(), summed_in(type));
  const NDArray right = as_type(b.data(), summed_in(type));
  Multiplication multiplication(a, b);
  if (const auto made = multiplication.by_cusparse(left, right))
    return a.with_entries(made->pattern, as_type(made->data, type));
  multiplication.count(left.dtype().bytes() + (type == left.dtype() ? 0 : type.bytes()));
  const spgemm::Values values = multiplication.values_for(left, right);
  const Pattern pattern = multiplication.fill(values);
  return a.with_entries(pattern, as_type(values.product, type));
}

struct SymbolicProduct::State {
  Pattern a;
  Pattern b;
  Multiplication multiplication;
  /// Has the product's pattern, and values that nobody reads.
  SparseMatrix model;
};

SymbolicProduct::SymbolicProduct(const SparseMatrix& a, const SparseMatrix& b) {
  check_factors(a, b);
  Multiplication multiplication(a, b);
  multiplication.count(summed_in(result_type(a, b)).bytes());
  const Pattern pattern = multiplication.fill({});
  const NDArray unread = NDArray::empty({pattern.entries()}, DataType::signed_int(8));
  state_ = std::make_shared<const State>(
      State{a.pattern(), b.pattern(), std::move(multiplication), a.with_entries(pattern, unread)});
}

const Pattern& SymbolicProduct::pattern() const { return state_->model.pattern(); }

SparseMatrix SymbolicProduct::multiply(const SparseMatrix& a, const SparseMatrix& b) const {
  require_pattern("a", a.pattern(), state_->a);
  require_pattern("b", b.pattern(), state_->b);
  check_factors(a, b);
  if (a.device() != state_->model.device()) {
    throw ValueError("matmul: the factors are on ", a.device().name(),
                     ", but the symbolic product was made on ", state_->model.device().name());
  }
  const DataType type = result_type(a, b);
  const spgemm::Values values = state_->multiplication.values_for(
      as_type(a.data(), summed_in(type)), as_type(b.data(), summed_in(type)));
  state_->multiplication.refill(values);
  return state_->model.with_entries(pattern(), as_type(values.product, type));
}

}  // namespace tulle::topi
