// Where b has a part that A cannot reach, x runs off along a null vector, or the residual comes to
// rest on one. Solving A · x = 0 from there rids such a guess of all else.
#include "solvers/singularity.h"

#include <random>

#include "kernels/arrays.h"

namespace tulle::topi::solvers {
namespace {

// A guess must be this near to a null vector, and the result within so many roundings of one.
constexpr double kNear = 1e-2;
constexpr double kRoundings = 32;
constexpr int64_t kSpareIterations = 100;

/// Scales `v` to a norm near 1, and leaves −A · v in `image`. Gives ‖A · v‖ / ‖v‖, or infinity.
Magnitude gain_of(const Workspace& space, const NDArray& v, const NDArray& image) {
  const Magnitude norm = space.norm(v);
  if (norm == 0 || !std::isfinite(norm)) return HUGE_VALL;
  space.scale(v, unit_scale(norm), v);
  space.scale(image, 0, v);
  space.system().subtract_product(v, image);
  return space.norm(image) / (norm * unit_scale(norm));
}

NDArray random_vector(const Workspace& space) {
  const NDArray bytes = NDArray::empty({space.rows()}, DataType::signed_int(8));
  std::mt19937 random;  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::generate_n(bytes.data<int8_t>(), bytes.size(), [&] { return random() % 256; });
  return moved(converted(bytes, space.dtype()), space.device());
}

}  // namespace

bool finds_null_vector(Workspace& space, const Iterate& at, Recurrence& recurrence, int64_t spent) {
  const Magnitude usual = gain_of(space, random_vector(space), at.kept);
  if (!std::isfinite(usual)) return false;
  if (gain_of(space, at.r, at.kept) < gain_of(space, at.x, at.kept)) space.scale(at.x, 1, at.r);
  const Magnitude null = kRoundings * space.epsilon() * usual;
  const Magnitude first = gain_of(space, at.x, at.r);
  if (first <= null || !(first <= kNear * usual)) return first <= null;

  State state = recurrence.start(initial_state(static_cast<double>(null / 4)));
  while (stop_of(state) == Stop::kNone &&
         state[kIterations] < static_cast<double>(2 * spent + kSpareIterations))
    state = recurrence.advance(1).back();
  if (state[kIterations] > 0) recurrence.settle();
  return gain_of(space, at.x, at.r) <= null;
}

}  // namespace tulle::topi::solvers
