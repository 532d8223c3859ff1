#include <unordered_map>

#include "ir/fold.h"
#include "ir/walk.h"
#include "lower/passes.h"

namespace tulle::lowering {
namespace {

using ir::as;

/// Undefined if an extent is read from memory, where it may since have changed.
Expr element_count(const std::vector<Expr>& extents) {
  Expr count = 1;
  for (const Expr& extent : extents) {
    if (extent->reads_memory) return {};
    count = count * max(extent, 0);
  }
  return count;
}

class Unmasker {
 public:
  Unmasker(const Signature& signature, const Target& target)
      : signature_(signature), target_(target) {}

  Stmt unmask(const Stmt& stmt) {
    if (const auto* allocate = as<ir::Allocate>(stmt))
      allocated_[allocate->buffer.get()] = allocate->extents();
    const auto in_expr = [this](const Expr& expr) {
      if (!expr->reads_memory) return expr;
      return ir::rewrite_exprs(expr, [this](const Expr& node) { return unmask(node); });
    };
    return ir::map_children(stmt, in_expr, [this](const Stmt& child) { return unmask(child); });
  }

 private:
  Expr unmask(const Expr& node) const {
    const auto* load = as<ir::Load>(node);
    if (load == nullptr || !load->masked || has_masked_load(load->buffer->dtype)) return node;
    const auto* offsets = as<ir::Ramp>(load->offset());
    // A constant start is that of a register tile.
    if (offsets == nullptr || !ir::is_integer(offsets->stride(), 1) ||
        ir::as_integer(offsets->base())) {
      return node;
    }
    const Expr size = size_of(load->buffer);
    if (!size.defined()) return node;
    const Expr fits = (offsets->base() >= 0) & (offsets->base() <= size - node.type().lanes);
    return ir::Select::make(fits, ir::Load::make(load->buffer, {load->offset()}), node);
  }

  /// AVX masks elements of 32 bits and more, and AVX-512 all.
  bool has_masked_load(DataType type) const {
    return target_.vector_bytes >= (type.bytes() >= 4 ? 32 : 64);
  }

  /// Undefined unless the elements are known to lie side by side.
  Expr size_of(const ir::BufferRef& buffer) const {
    const Signature::Array* array = signature_.find(buffer);
    if (array == nullptr) return element_count(allocated_.at(buffer.get()));
    return array->strides.empty() ? element_count(buffer->shape) : Expr();
  }

  const Signature& signature_;
  const Target& target_;
  std::unordered_map<const ir::Buffer*, std::vector<Expr>> allocated_;
};

}  // namespace

Stmt unmask_loads(const Stmt& body, const Signature& signature, const Target& target) {
  return Unmasker(signature, target).unmask(body);
}

}  // namespace tulle::lowering
