// The format "dense": every element, and a bit for each that says whether it is stored.
#include <cmath>

#include "formats/bsr/bsr.h"
#include "formats/format.h"
#include "formats/zero_filled.h"
#include "schedule/contraction.h"
#include "schedule/cuda/threads.h"
#include "tulle/base/error.h"
#include "tulle/runtime/gpu.h"
#include "tulle/te/extern.h"

namespace tulle::topi::formats {
namespace {

constexpr int64_t kWordBits = 32;
constexpr DataType kWord = DataType::unsigned_int(kWordBits);
constexpr double kMostElements = 1 << 28;
constexpr double kFewestEntries = 4096;

Inspection inspect_dense(const sparse::Pattern& pattern, const Layout& layout) {
  expect_small(layout, pattern,
               static_cast<double>(pattern.rows) * static_cast<double>(pattern.columns));
  const int64_t words = (pattern.columns + kWordBits - 1) / kWordBits;
  const runtime::NDArray bits = integer_array<uint32_t>({pattern.rows, words});
  const runtime::NDArray sources = integer_array<int32_t>({pattern.rows, pattern.columns});
  auto* const word = bits.data<uint32_t>();
  auto* const slot = sources.data<int32_t>();
  std::fill_n(word, bits.size(), 0);
  std::fill_n(slot, sources.size(), -1);
  pattern.visit([&](const auto* indptr, const auto* indices) {
    for (int64_t row = 0; row < pattern.rows; ++row) {
      for (int64_t p = indptr[row]; p < indptr[row + 1]; ++p) {
        word[row * words + indices[p] / kWordBits] |= uint32_t{1} << indices[p] % kWordBits;
        slot[row * pattern.columns + indices[p]] = static_cast<int32_t>(p);
      }
    }
  });
  return {layout, {bits}, sources};
}

void declare_dense(const Inspection& /*inspection*/, DataType dtype, LaidOutMatrix& matrix) {
  matrix.values = placeholder({matrix.rows, matrix.columns}, dtype, "values");
  matrix.structure = {
      placeholder({matrix.rows, ceil_div(matrix.columns, kWordBits)}, kWord, "bits")};
}

// These two give the totals with the padding's zeros multiplied, laid out like the result.

Tensor by_cublas(const Folding& folding) {
  const Tensor& values = folding.matrix.values;
  const Tensor sums =
      placeholder(folding.place({}, folding.matrix.rows, folding.width()), folding.type(), "sums");
  StmtBuilder builder;
  builder.append(call_packed("tulle.cublas.product",
                             {values, folding.dense, sums, Expr(int{folding.dense_transposed}),
                              Expr(int{folding.result_transposed})}));
  return extern_op({values, folding.dense}, {sums}, builder.finish(), folding.name + ".cublas")[0];
}

Tensor by_contraction(const Folding& folding) {
  const LaidOutMatrix& matrix = folding.matrix;
  const bool turns = folding.result_transposed;
  const auto operand = [&](const Expr& rows, const Expr& columns, const char* name,
                           const std::function<Expr(const Expr&, const Expr&)>& element) {
    const auto value = [&](At at) { return element(at[turns ? 1 : 0], at[turns ? 0 : 1]); };
    return compute(turns ? Shape{columns, rows} : Shape{rows, columns}, value, folding.name + name);
  };
  const auto weight = [&](const Expr& row, const Expr& k) {
    return cast(folding.type(), matrix.values(row, k));
  };
  const auto factor = [&](const Expr& k, const Expr& j) { return folding.factor({}, k, j); };
  ContractionOperand left{operand(matrix.rows, matrix.columns, ".weights", weight), true, turns};
  ContractionOperand right{operand(matrix.columns, folding.width(), ".factors", factor), true,
                           turns != folding.dense_transposed};
  if (turns) std::swap(left, right);
  const auto terms = [depth = matrix.columns](const Tensor& a, const Tensor& b, At at) {
    const Axis k = reduce_axis(0, depth, "k");
    return sum(a(at[0], k) * b(k, at[1]), {k});
  };
  return compute(
      folding.place({}, matrix.rows, folding.width()),
      [&](At at) { return terms(left.tensor, right.tensor, at); },
      with_nest(folding.name + ".all",
                std::make_shared<const ContractionNest>(left, right, terms)));
}

Tensor fold_dense(const Folding& folding) {
  const LaidOutMatrix& matrix = folding.matrix;
  const auto stored = [&](At batch, const Expr& row, const Expr& j, const Expr& skips) {
    const Axis k = reduce_axis(0, select(skips, 0, matrix.columns), "k");
    const Expr word = matrix.structure[0](row, k / kWordBits);
    const Slot slot{row, k, matrix.values(row, k), folding.factor(batch, k, j),
                    ((word >> cast(kWord, k % kWordBits)) & 1) != 0};
    return folding.reduced(slot, batch, j, {k});
  };
  if (!is_dense_product(folding) || folding.is_vector()) return fold_stored(folding, stored);
  const Tensor sums = (folding.parameter("cublas") != 0 ? by_cublas : by_contraction)(folding);
  return mended_product(
      folding, [&](At, const Expr& row, const Expr& j) { return sums(folding.place({}, row, j)); },
      stored, {},
      [](const Placing&, Stage result) { return cuda::one_thread_each(result, result.loops()); });
}

/// From which density on the dense product is expected to win.
double least_density(const Survey& survey, bool by_library) {
  constexpr double kNever = 2;
  const int64_t width = survey.job.widths.least;
  if (survey.job.matrix_type.bits > 16) {
    // With few columns, both only stream the matrix.
    if (width > 16) return by_library ? 0.25 : 0.5;
    return by_library && width > 1 ? 0.7 : kNever;
  }
  // Up to here, and without the library, tiles do as well.
  if (width <= 64 || !by_library) return kNever;
  return fills_blocks(survey.pattern, 16, 16, 0.5) ? 0.15 : 0.02;
}

std::optional<Plan> claim_dense(const Survey& survey) {
  const Job& job = survey.job;
  if (!survey.suits_dense_multipliers() || survey.entries < kFewestEntries ||
      survey.entries > kMostElements * survey.density ||
      survey.density < least_density(survey, true) || !has_rising_rows(survey.pattern))
    return {};
  const bool by_library = !job.is_portable && runtime::has_cublas();
  if (!by_library && survey.density < least_density(survey, false)) return {};
  return Plan{{"dense", {{"cublas", by_library}}},
              {},
              job.widths,
              concat("At a density of ", std::lround(100 * survey.density),
                     "%, the dense product is faster. ",
                     by_library ? "It is a call of cuBLAS." : "It is generated.")};
}

}  // namespace

Format dense() {
  return {"dense", {{"cublas", 0, 0, 1}}, inspect_dense, declare_dense, fold_dense, claim_dense};
}

}  // namespace tulle::topi::formats
