#include <algorithm>

#include "ir/dot_product.h"
#include "ir/fold.h"
#include "ir/simplify.h"
#include "lower/passes.h"
#include "lower/vectorize_body.h"
#include "tulle/base/error.h"

namespace tulle::lowering {
namespace {

using ir::as;

// A loop of more vectors than this stays a loop. No register tile is longer.
constexpr int64_t kMaxUnrolledVectors = 32;

/// As many lanes as one register holds of the widest type that the loop stores.
int lanes_for(const ir::For& loop, const Target& target) {
  int lanes = target.vector_bytes;
  ir::for_each_stmt(loop.body(), [&](const Stmt& node) {
    if (const auto* store = as<ir::Store>(node))
      lanes = std::min(lanes, working_lanes(store->buffer->dtype, target));
  });
  return lanes;
}

/// The buffers that get dot products of bytes which lie side by side along a vectorized loop.
ir::BufferSet sums_of_byte_rows(const Stmt& body) {
  ir::BufferSet buffers;
  ir::for_each_stmt(body, [&](const Stmt& node) {
    const auto* loop = as<ir::For>(node);
    if (loop == nullptr || loop->loop_kind != LoopKind::kVectorized) return;
    const auto* store = as<ir::Store>(loop->body());
    const auto is_row = [&](const Expr& factor) {
      const auto* load = as<ir::Load>(factor);
      return load != nullptr && ir::Linear::of(load->offset()).coefficient_of(loop->variable) == 1;
    };
    const auto has_rows = [&](const ir::DotProduct& dot) {
      return dot.is_of_bytes() && (is_row(dot.a[0]) || is_row(dot.b[0]));
    };
    if (store != nullptr && ir::any_dot_product(store->value(), has_rows))
      buffers.insert(store->buffer.get());
  });
  return buffers;
}

/// Whether a loop of two vectors is better run as one of twice the width. A math function is a long
/// chain of instructions, and those of the two halves then alternate. A register tile, whose
/// offsets are constants, must be cut into the same vectors everywhere.
bool gains_from_pairing(const ir::For& loop) {
  bool calls = false;
  bool has_tile = false;
  const auto note = [&](const auto* access) {
    has_tile |=
        access != nullptr && ir::Linear::of(access->offset()).without(loop.variable).terms.empty();
  };
  ir::for_each_expr(loop.body(), [&](const Expr& node) {
    calls |= as<ir::Call>(node) != nullptr;
    note(as<ir::Load>(node));
  });
  ir::for_each_stmt(loop.body(), [&](const Stmt& node) { note(as<ir::Store>(node)); });
  return calls && !has_tile;
}

class Vectorizer {
 public:
  Vectorizer(const Target& target, ir::Analyzer& analyzer, ir::BufferSet byte_sums)
      : target_(target), analyzer_(analyzer), byte_sums_(std::move(byte_sums)) {}

  Stmt vectorize(const Stmt& stmt) {
    const auto* loop = as<ir::For>(stmt);
    if (loop == nullptr || loop->loop_kind != LoopKind::kVectorized) {
      return ir::map_stmts_with_facts(stmt, analyzer_,
                                      [this](const Stmt& child) { return vectorize(child); });
    }
    const int lanes = works_on_bytes(*loop) ? target_.vector_bytes : lanes_for(*loop, target_);
    const Expr extent = analyzer_.simplify(loop->end() - loop->begin());
    if (!target_.is_cuda() && ir::as_integer(extent) == 2 * lanes && gains_from_pairing(*loop))
      return widen(*loop, loop->begin(), 2 * lanes);
    const std::optional<int64_t> bound = analyzer_.upper_bound(extent);
    if (bound && *bound <= kMaxUnrolledVectors * lanes)
      return vectors(*loop, loop->begin(), extent, *bound, lanes);

    const Expr length = analyzer_.simplify(max(extent, 0));
    const Expr vector = ir::Variable::make(as<ir::Variable>(loop->variable)->name);
    const Stmt full = ir::For::make(vector, 0, length / lanes, LoopKind::kSerial,
                                    widen(*loop, loop->begin() + vector * lanes, lanes));
    const Expr left = analyzer_.simplify(length % lanes);
    return ir::Sequence::make({full, vectors(*loop, loop->begin() + length - left, left,
                                             ir::as_integer(left).value_or(lanes - 1), lanes)});
  }

 private:
  /// A dot product takes whole registers of bytes, and its sums are cut alike in every loop.
  bool works_on_bytes(const ir::For& loop) const {
    const auto* store = as<ir::Store>(loop.body());
    return store != nullptr && !byte_sums_.empty() &&
           (byte_sums_.count(store->buffer.get()) != 0 ||
            (as<ir::Load>(store->value()) != nullptr && ir::reads_any(store->value(), byte_sums_)));
  }

  /// Covers `extent` iterations from `first`, which are at most `bound`.
  Stmt vectors(const ir::For& loop, const Expr& first, const Expr& extent, int64_t bound,
               int lanes) {
    std::vector<Stmt> pieces;
    for (int64_t done = 0; done < bound; done += lanes) {
      const int count = static_cast<int>(std::min<int64_t>(lanes, bound - done));
      const Expr left = analyzer_.simplify(extent - done);
      Stmt piece;
      if (count == 1) {
        piece = vectorize(ir::substitute(loop.body(), {{loop.variable, first + done}}));
      } else if (analyzer_.can_prove(left >= count)) {
        piece = widen(loop, first + done, count);
      } else {
        // Lanes are numbered in 32 bits, so that one comparison makes the mask of a float32 vector.
        const auto width = static_cast<int>(ir::next_power_of_two(count));
        const DataType narrow = DataType::signed_int(32);
        const Expr mask = ir::Binary::make(
            ir::BinaryOp::kLt, ir::Ramp::make(constant(narrow, 0), constant(narrow, 1), width),
            ir::Broadcast::make(cast(narrow, left), width));
        piece = widen(loop, first + done, width, mask);
      }
      pieces.push_back(analyzer_.can_prove(left > 0) ? piece : ir::If::make(left > 0, piece));
    }
    return ir::Sequence::make(pieces);
  }

  const Target& target_;
  ir::Analyzer& analyzer_;
  ir::BufferSet byte_sums_;
};

}  // namespace

Stmt vectorize_loops(const Stmt& body, const Target& target, ir::Analyzer known) {
  known.set_changing_buffers(ir::written_buffers(body));
  return Vectorizer(target, known, target.is_cuda() ? ir::BufferSet() : sums_of_byte_rows(body))
      .vectorize(body);
}

}  // namespace tulle::lowering
