// What a sparse product does on any device: checks, types, sizes and the result's arrays.
#include "tulle/topi/spgemm.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "kernels/arrays.h"
#include "structure/spgemm/phases.h"
#include "structure/spgemm/selecting.h"
#include "tulle/base/error.h"
#include "tulle/runtime/cusparse.h"
#include "tulle/sparse/parts.h"
#include "tulle/topi/layouts.h"

namespace tulle::topi {
namespace {

using runtime::NDArray;
using sparse::Pattern;

// A workspace as long as a row of b is fine up to this length, plus this many times b's entries.
constexpr int64_t kNarrowColumns = 1 << 16;
constexpr int64_t kColumnsPerEntry = 4;
// Fewer terms take no time worth saving.
constexpr int64_t kManyTerms = int64_t{1} << 30;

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

NDArray as_type(const NDArray& array, DataType type) {
  return converted(array, type, sparse::Overflow::kInfinity);
}

/// The values of a factor on its device, in the type that a `result` is summed in.
NDArray summands(const SparseMatrix& factor, DataType result) {
  return as_type(factor.placed_data(), sum_type(result, result));
}

/// For each row of a, `fold` combines the lengths of the rows of b that it takes in. Gives the sum
/// of that before each group of `height` rows, and then over all.
template <typename Fold>
std::vector<int64_t> sums_before(const Pattern& a, const Pattern& b, int64_t height, Fold fold) {
  std::vector<int64_t> sums((a.rows + height - 1) / height + 1);
  a.visit([&](const auto* indptr, const auto* indices) {
    b.visit([&](const auto* offsets, const auto* /*columns*/) {
      const auto add_up = [=, rows = a.rows, to = sums.data() + 1](int64_t first, int64_t end) {
        for (int64_t group = first; group < end; ++group) {
          int64_t sum = 0;
          for (int64_t row = group * height; row < std::min((group + 1) * height, rows); ++row) {
            int64_t own = 0;
            for (int64_t at = indptr[row]; at < indptr[row + 1]; ++at)
              own = fold(own, offsets[indices[at] + 1] - offsets[indices[at]]);
            sum += own;
          }
          to[group] = sum;
        }
      };
      runtime::parallel_for(0, static_cast<int64_t>(sums.size()) - 1, add_up,
                            sparse::threads_for(a.entries()));
    });
  });
  std::partial_sum(sums.begin(), sums.end(), sums.begin(), [](int64_t sum, int64_t more) {
    if (more < 0 || __builtin_add_overflow(sum, more, &sum))
      throw MemoryError("matmul: the product has more than 2^63 terms");
    return sum;
  });
  return sums;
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

/// The steps of one product: `count`, and then `fill` any number of times.
class Multiplication {
 public:
  Multiplication(const SparseMatrix& a, const SparseMatrix& b, const Arithmetic& arithmetic = {})
      : factors_{a.pattern(), b.pattern(), unchecked_target(a.target()), {}, arithmetic},
        left_(a.placed_pattern()),
        right_(b.placed_pattern()),
        product_("matmul", factors_.target, a.device(), a.rows(), b.columns()) {
    if (b.columns() > kNarrowColumns + kColumnsPerEntry * b.entries()) {
      used_columns_ = drop_empty_columns(factors_.b);
      right_.indices = moved(factors_.b.indices, a.device());
    }
    factors_.patterns.read("a_indptr", left_.indptr).read("a_indices", left_.indices);
    factors_.patterns.read("b_indptr", right_.indptr).read("b_indices", right_.indices);
    phases_ = a.device().is_cpu() ? spgemm::cpu_phases(factors_)
                                  : spgemm::gpu_phases(factors_, a.device());
  }

  /// Counting a result far beyond the device's memory would itself take long.
  void refuse_hopeless(DataType type) const {
    if (phases_->terms() < kManyTerms) return;
    // A row of the product is at least as long as each row of b that it takes in.
    const auto longest = [](int64_t x, int64_t y) { return std::max(x, y); };
    const int64_t entries = sums_before(factors_.a, factors_.b, factors_.a.rows, longest).back();
    product_.require_room(entries, type.bytes() + sparse::index_type(0, 0, entries).bytes(),
                          "at least ");
  }

  /// The whole product of these values, if cuSPARSE is asked for and can make it.
  std::optional<sparse::Compressed> by_cusparse(const NDArray& a, const NDArray& b) const {
    if (!factors_.target.uses("cusparse") || !factors_.arithmetic.is_ordinary()) return {};
    const std::optional<runtime::CsrArrays> made = runtime::cusparse_spgemm(
        {left_.columns, a, left_.indices, left_.indptr},
        {factors_.b.columns, b, right_.indices, right_.indptr}, phases_->terms(), a.device());
    if (!made) return {};
    // Reports differ on whether its rows are sorted. The host sorts positions, not values.
    const NDArray positions = NDArray::empty(made->data.shape(), made->indices.dtype());
    std::iota(positions.data<int32_t>(), positions.data<int32_t>() + positions.size(), 0);
    const auto [pattern, sources] = sparse::compress_rows(
        left_.rows, made->columns, positions, made->indices, made->indptr, positions.dtype());
    if (std::is_sorted(sources.data<int32_t>(), sources.data<int32_t>() + sources.size()))
      return sparse::Compressed{
          with_all_columns({pattern.rows, pattern.columns, made->indptr, made->indices}),
          made->data};
    return sparse::Compressed{with_all_columns(pattern),
                              gathered(made->data, sources.copy(a.device()))};
  }

  /// Gives the product with room for values of these types, and `spare_bytes` for each entry.
  const NewPattern& count(const std::vector<DataType>& types, int64_t spare_bytes) {
    phases_->count(product_);
    product_.allocate(types, {}, spare_bytes + (used_columns_ ? kInt64.bytes() : 0));
    return product_;
  }

  const NewPattern& product() const { return product_; }

  void fill() const { phases_->fill(product_, factors_.patterns); }
  void fill(const NewPattern& product, const NDArray& a, const NDArray& b) const {
    phases_->fill(product, Loops(factors_.patterns).read("a_values", a).read("b_values", b));
  }

  /// Undoes drop_empty_columns.
  Pattern with_all_columns(const Pattern& pattern) const {
    if (!used_columns_) return pattern;
    const int64_t columns = product_.pattern().columns;
    const DataType index = sparse::index_type(pattern.rows, columns, pattern.entries());
    const NDArray used = moved(as_type(*used_columns_, index), pattern.indices.device());
    return {pattern.rows, columns, as_type(pattern.indptr, index), gathered(used, pattern.indices)};
  }

 private:
  spgemm::Factors factors_;
  /// On the device.
  Pattern left_;
  Pattern right_;
  /// If factors_.b has fewer columns than b, which those are. `product_` then counts only those.
  std::optional<NDArray> used_columns_;
  std::unique_ptr<spgemm::Phases> phases_;
  NewPattern product_;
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

std::vector<int64_t> spgemm::Factors::terms_before(int64_t height) const {
  return sums_before(a, b, height, std::plus<>());
}

SparseMatrix spgemm::multiply_in(const Arithmetic& arithmetic, const SparseMatrix& a,
                                 const SparseMatrix& b) {
  const DataType type = arithmetic.type;
  // A few entries, as of a sparse vector, take their rows of b out, so that no pass sees the rest.
  const int64_t rest = b.rows() + b.columns() + b.entries();
  if (a.entries() < b.rows() / 2 && is_thin(a.entries(), rest) &&
      is_thin(sums_before(a.pattern(), b.pattern(), a.rows() + 1, std::plus<>()).back(), rest)) {
    Pattern left = a.pattern();
    const NDArray used = drop_empty_columns(left);
    return multiply_in(arithmetic, a.with_entries(left, a.data()), rows_of(b, used));
  }
  const bool is_ordinary = arithmetic.is_ordinary();
  const NDArray left = is_ordinary ? summands(a, type) : a.placed_data();
  const NDArray right = is_ordinary ? summands(b, type) : b.placed_data();
  Multiplication multiplication(a, b, is_ordinary ? Arithmetic() : arithmetic);
  multiplication.refuse_hopeless(type);
  if (const auto made = multiplication.by_cusparse(left, right))
    return a.with_entries(made->pattern, as_type(made->data, type));
  const NewPattern& product = multiplication.count({type}, 0);
  multiplication.fill(product, left, right);
  return a.with_entries(multiplication.with_all_columns(product.pattern()), product.values());
}

SparseMatrix multiply(const SparseMatrix& a, const SparseMatrix& b) {
  check_factors(a, b);
  return spgemm::multiply_in({result_type(a, b)}, a, b);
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
  multiplication.refuse_hopeless(result_type(a, b));
  const NewPattern& product = multiplication.count({}, result_type(a, b).bytes());
  multiplication.fill();
  const Pattern pattern = multiplication.with_all_columns(product.pattern());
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
  const NewPattern product = state_->multiplication.product().for_other_values(type);
  state_->multiplication.fill(product, summands(a, type), summands(b, type));
  return state_->model.adopting(product.values());
}

}  // namespace tulle::topi
