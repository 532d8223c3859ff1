// The formats for products of 8-bit integers; see docs/internals/formats.md.
//
// Both sum several entries at once, in a widening dot product. "quads" lists the entries of a row
// in fours. "filled" stores whole blocks, so that a vector holds a few columns of many rows.
#pragma once

#include "formats/format.h"

namespace tulle::topi::formats::byte_formats {

constexpr DataType kSum = DataType::signed_int(32);

constexpr int64_t kQuad = 4;
/// A column of "quads" is stored times this, so that an address takes no shift of its own.
constexpr int64_t kColumnScale = 8;
constexpr int64_t kWidestPanel = (1 << 16) / kColumnScale;
constexpr int64_t kTallestBlock = 64;

/// Those of "quads", which start like those of "panels". "filled" has only the first two. The last
/// of both has the sum of each row, which is zero unless the layout is "fitted".
enum Structure : uint8_t { kColumns, kStarts, kOrigins, kWork, kRows, kTurns };

/// The values of the parameter "paired": what is proven not to leave the range of int16.
enum Proof : uint8_t { kNothing, kPairs, kRuns };

/// `data` is the CSR data, of 8-bit integers on the host, or null if the layout is to serve any.
Inspection inspect_quads(const sparse::Pattern& pattern, const Layout& layout,
                         const runtime::NDArray* data);
Inspection inspect_filled(const sparse::Pattern& pattern, const Layout& layout,
                          const runtime::NDArray* data);

std::optional<Plan> claim(const Survey& survey);
std::vector<Plan> rivals(const Survey& survey, const Plan& first);

/// The dense operand as the processor's instructions take it.
class Operand {
 public:
  /// Throws unless the fold is a product of 8-bit integers. A dot product has so many `terms`.
  Operand(const Folding& folding, int64_t terms);

  Expr converted(const Expr& element) const;
  /// The true sum for `row`, from the `sum` of the products with converted elements.
  Expr corrected(const Expr& sum, const Expr& row) const;

 private:
  Tensor row_sums_;
  DataType type_;
  bool is_moved_ = false;
};

/// Σ value(i) · factor(i) over two or four `terms`, in the form that code generation knows. What
/// is `proven` allows faster instructions. With kRuns, the sum is an int16.
Expr dot_product(int terms, const std::function<Expr(int)>& value,
                 const std::function<Expr(int)>& factor, Proof proven = kNothing);

}  // namespace tulle::topi::formats::byte_formats
