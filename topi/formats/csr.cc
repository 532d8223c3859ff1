// The formats that use the CSR arrays as they are. They differ in their schedules.
#include "formats/format.h"
#include "ops/product.h"

namespace tulle::topi::layouts {
namespace {

Inspection keep_arrays(const sparse::Pattern& pattern, const Layout& layout) {
  return {layout, {pattern.indices, pattern.indptr}};
}

void declare_arrays(const Inspection& inspection, DataType dtype, LaidOutMatrix& matrix) {
  const Expr entries = var("entries");
  matrix.values = placeholder({entries}, dtype, "values");
  matrix.structure = {placeholder({entries}, inspection.structure[0].dtype(), "indices"),
                      placeholder({matrix.rows + 1}, inspection.structure[1].dtype(), "indptr")};
}

Tensor multiply(const ProductOperands& operands) {
  Product product = operands.by_rows();
  product.segmented = operands.matrix.layout.format == "segments";
  return product_sums(product, operands.target);
}

}  // namespace

Format csr() { return {"csr", {}, keep_arrays, declare_arrays, multiply}; }
Format segments() { return {"segments", {}, keep_arrays, declare_arrays, multiply}; }

}  // namespace tulle::topi::layouts
