#include "runtime/arrays/overlap.h"

#include <algorithm>
#include <cstdlib>

#include "runtime/arrays/layout.h"

namespace tulle::runtime {
namespace {

/// The values of step[0] * x[0] + step[1] * x[1] + ..., with each x[i] in 0..last[i].
class Sums {
 public:
  /// Keeps the steps descending, so that each choice leaves few for the next.
  void add(int64_t step, int64_t last) {
    if (step == 0 || last == 0) return;
    greatest_ += step * last;
    Term* const end = terms_ + count_;
    Term* const place = std::find_if(terms_, end, [&](Term term) { return term.step <= step; });
    if (place != end && place->step == step) {
      place->last += last;
      return;
    }
    std::copy_backward(place, end, end + 1);
    *place = {step, last};
    ++count_;
  }

  bool may_hit(int64_t low, int64_t high) { return search(0, greatest_, low, high); }

 private:
  struct Term {
    int64_t step;
    int64_t last;
  };

  /// `greatest` is the largest sum of the terms from `first` on.
  bool search(int first, int64_t greatest, int64_t low, int64_t high) {
    if (high < 0 || low > greatest) return false;
    if (first == count_ || --budget_ < 0) return true;
    const auto [step, last] = terms_[first];
    const int64_t rest = greatest - step * last;
    const int64_t least = low > rest ? (low - rest + step - 1) / step : 0;
    for (int64_t x = std::min(last, high / step); x >= least; --x) {
      if (search(first + 1, rest, low - x * step, high - x * step)) return true;
    }
    return false;
  }

  Term terms_[2 * kMaxRank];
  int count_ = 0;
  int64_t greatest_ = 0;
  int budget_ = 100'000;
};

}  // namespace

bool may_overlap(const DLTensor& a, const DLTensor& b) {
  const Span a_span = *span_of(a);
  const Span b_span = *span_of(b);
  if (!a_span.intersects(b_span)) return false;
  // Walk up from the first byte of `a` and down from the last of `b`: do the two ever meet?
  Sums walked;
  for (const DLTensor* tensor : {&a, &b}) {
    for (int axis = 0; axis < tensor->ndim; ++axis) {
      const int64_t step = std::abs(stride_of(*tensor, axis)) * element_bytes(*tensor);
      walked.add(step, tensor->shape[axis] - 1);
    }
  }
  const auto distance = static_cast<int64_t>(b_span.end - 1 - a_span.begin);
  return walked.may_hit(distance - (element_bytes(a) - 1) - (element_bytes(b) - 1), distance);
}

bool may_overlap_itself(const DLTensor& tensor) {
  if (is_compact(tensor)) return false;
  // Two coordinates first differ on some axis, by 1 or more. The later axes, moving either way,
  // must make up for that. Their moves are counted from the most negative, to start at 0.
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    if (tensor.shape[axis] == 1) continue;
    const int64_t step = std::abs(stride_of(tensor, axis));
    Sums moves;
    moves.add(step, tensor.shape[axis] - 2);
    int64_t balance = -step;
    for (int later = axis + 1; later < tensor.ndim; ++later) {
      const int64_t later_step = std::abs(stride_of(tensor, later));
      if (later_step == 0) continue;
      moves.add(later_step, 2 * (tensor.shape[later] - 1));
      balance += later_step * (tensor.shape[later] - 1);
    }
    if (moves.may_hit(balance, balance)) return true;
  }
  return false;
}

}  // namespace tulle::runtime
