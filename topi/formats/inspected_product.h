// What the products of the CPU's own formats tell their schedules.
#pragma once

#include <any>
#include <variant>
#include <vector>

#include "tulle/topi/schedules.h"

namespace tulle::topi::layouts {

/// The stages of a product in the format "panels".
struct PanelProduct {
  Tensor packed;      ///< [tiles, columns, tile width]: the dense operand.
  Tensor panel_sums;  ///< [tiles, panels, groups, height, tile width]
  Tensor sums;        ///< [tiles, groups, height, tile width]
  Tensor work;        ///< [groups + 1]: the cost of the groups before each.
  Expr entries;
  bool transposed;
  Choices choices;
  Tensor dense;
  Expr rows;
  Expr width;
  /// Whether each element of `packed` reads only its own of `dense`, with none repeated as padding.
  bool packs_in_place;
};

/// The stages of a product in the format "sliced".
struct SlicedProduct {
  Tensor factors;        ///< [width, slots, lanes]: the dense elements that each slot needs.
  Tensor slice_sums;     ///< [width, slices, lanes]
  Tensor window_sums;    ///< [width, windows, window]
  Tensor diagonal_sums;  ///< [width, groups, lanes], or undefined.
  Tensor work;           ///< [windows + 1]: the cost of the windows before each.
  Expr slots;
  bool transposed;
};

/// The note on the operation that gives such a product its final layout.
struct InspectedProduct {
  /// Those that the product's schedule places.
  std::vector<Tensor> stages;
  std::variant<PanelProduct, SlicedProduct> parts;
};

/// Null unless `op` is such a product.
inline const InspectedProduct* as_inspected_product(const Operation& op) {
  return std::any_cast<InspectedProduct>(&op.label().note);
}

}  // namespace tulle::topi::layouts
