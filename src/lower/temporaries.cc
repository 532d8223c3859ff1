#include "lower/temporaries.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/verifier.h"
#include "ir/walk.h"

namespace tulle::lowering {
namespace {

using ir::as;

constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
constexpr int64_t kUnknownLength = 1024;
// In powers of two. A small temporary would keep a large block from those that need it.
constexpr double kMostMismatch = 4;
// These bound the expression for a block's size.
constexpr size_t kMostSizes = 16;
constexpr size_t kMostRank = 6;

struct Temporary {
  const ir::Allocate* allocate;
  /// Counted in the statements between the allocations: those before it, and up to its last use.
  size_t begin;
  size_t end;
};

struct Block {
  const ir::Allocate* host;
  /// That of its latest temporary.
  size_t end;
  double magnitude;
  /// Each different size of its temporaries, in bytes.
  std::vector<Expr> sizes;
};

std::vector<Temporary> find_lifetimes(Stmt rest,
                                      const std::function<bool(const Stmt&)>& is_planned) {
  std::vector<Temporary> temporaries;
  std::unordered_map<const ir::Buffer*, size_t> last_use;
  size_t time = 0;
  const auto pass = [&](const Stmt& stmt) {
    ++time;
    for (const ir::BufferRef& buffer : ir::free_names(stmt).buffers) last_use[buffer.get()] = time;
  };
  for (;;) {
    if (const auto* allocate = as<ir::Allocate>(rest); allocate != nullptr && is_planned(rest)) {
      if (allocate->extents().size() <= kMostRank) temporaries.push_back({allocate, time, time});
      rest = allocate->body();
    } else if (as<ir::Sequence>(rest) != nullptr && !rest->stmts.empty()) {
      std::for_each(rest->stmts.begin(), rest->stmts.end() - 1, pass);
      rest = Stmt(rest->stmts.back());
    } else {
      break;
    }
  }
  pass(rest);
  for (Temporary& temporary : temporaries)
    temporary.end = std::max(temporary.end, last_use[temporary.allocate->buffer.get()]);
  return temporaries;
}

/// The logarithm of the typical size in bytes.
double magnitude_of(const std::vector<Expr>& factors) {
  double magnitude = 0;
  for (const Expr& factor : factors)
    magnitude += std::log2(std::max<int64_t>(typical_value(factor).value_or(kUnknownLength), 1));
  return magnitude;
}

}  // namespace

Expr element_count(const std::vector<Expr>& extents) {
  Expr count = 1;
  for (const Expr& extent : extents) {
    const auto [by, scaled] =
        ir::as_integer(count) ? std::pair(count, extent) : std::pair(extent, count);
    count = ir::is_integer(by, 1) ? scaled
                                  : select(scaled <= kLargest / max(by, 1), scaled * by, kLargest);
  }
  return count;
}

SharedTemporaries share_temporaries(const Stmt& body,
                                    const std::function<bool(const Stmt&)>& is_planned) {
  SharedTemporaries shared;
  std::vector<Block> blocks;
  for (const auto& [allocate, begin, end] : find_lifetimes(body, is_planned)) {
    std::vector<Expr> factors = allocate->extents();
    factors.insert(factors.begin(), allocate->buffer->dtype.bytes());
    const Expr size = element_count(factors);
    const double magnitude = magnitude_of(factors);
    const auto has_size = [&](const Block& block) {
      return std::any_of(block.sizes.begin(), block.sizes.end(),
                         [&](const Expr& other) { return ir::equal(other, size); });
    };
    Block* best = nullptr;
    double least = kMostMismatch;
    for (Block& block : blocks) {
      const double mismatch = std::abs(block.magnitude - magnitude);
      if (block.end > begin || mismatch >= least) continue;
      if (block.sizes.size() == kMostSizes && !has_size(block)) continue;
      best = &block;
      least = mismatch;
    }
    if (best == nullptr) {
      blocks.push_back({allocate, end, magnitude, {size}});
      continue;
    }
    shared.hosts[allocate] = best->host->buffer;
    best->end = end;
    best->magnitude = std::max(best->magnitude, magnitude);
    if (!has_size(*best)) best->sizes.push_back(size);
  }
  for (const Block& block : blocks) {
    Expr bytes = block.sizes[0];
    for (size_t i = 1; i < block.sizes.size(); ++i) bytes = max(bytes, block.sizes[i]);
    if (block.sizes.size() > 1) shared.bytes[block.host] = bytes;
  }
  return shared;
}

}  // namespace tulle::lowering
