// Paige and Saunders' MINRES. It minimises the residual in the norm that the preconditioner gives,
// so the residual itself is carried along too. For a Hermitian matrix all its scalars are real.
#include <utility>

#include "solvers/recurrence.h"

namespace tulle::topi::solvers {
namespace {

class MinimalResiduals final : public HostRecurrence {
 public:
  using HostRecurrence::HostRecurrence;

 private:
  /// Makes `image_` of the newest Lanczos vector, and gives its length in that norm.
  double measure() {
    inverse_.apply(space_, current_, image_);
    const auto [squares, dot] = space_.dots(current_, image_);
    if (!std::isfinite(dot.real())) stop(Stop::kNonFinite);
    if (dot.real() <= 0 && squares > 0) stop(Stop::kIndefinitePreconditioner);
    return std::sqrt(dot.real());
  }

  void begin(double /*squares*/) override {
    space_.scale(current_, 1, at_.r);
    rotations_ = {};
    products_ = {};
    rotations_.rest = length_ = measure();
    earlier_length_ = largest_ = 0;
    for (const NDArray* direction : {&direction_, &older_direction_})
      space_.scale(*direction, 0, at_.r);
  }

  void iterate() override {
    // The Lanczos vectors keep their lengths, which go into the factors.
    const double length = length_;
    std::swap(image_, old_image_);
    space_.system().multiply(old_image_, image_);
    const double back = earlier_length_ > 0 ? length / earlier_length_ : 0;
    space_.blend(earlier_, {{1 / length, image_}, {-back, earlier_}});
    const double alpha = space_.dots(old_image_, earlier_).second.real() / length;
    space_.blend(earlier_, {{1, earlier_}, {-alpha / length, current_}});
    std::swap(earlier_, current_);
    earlier_length_ = std::exchange(length_, measure());
    if (!is_running()) return;

    auto& [cosine, sine, carried, far, rest] = rotations_;
    const double farther = std::exchange(far, sine * length_);
    const double near = cosine * carried + sine * alpha;
    const double unrotated = sine * carried - cosine * alpha;
    const double pivot = length_of(unrotated, length_);
    largest_ = std::max({largest_, std::abs(alpha), length_});
    if (pivot <= space_.epsilon() * largest_) return stop(Stop::kSingular);
    if (!has_room(farther, near, pivot)) return stop(Stop::kExhausted);
    carried = -cosine * length_;
    cosine = unrotated / pivot;
    sine = length_ / pivot;

    space_.blend(older_direction_, {{1 / (length * pivot), old_image_},
                                    {-farther / pivot, older_direction_},
                                    {-near / pivot, direction_}});
    std::swap(direction_, older_direction_);
    space_.blend(at_.x, {{1, at_.x}, {cosine * rest, direction_}});
    space_.blend(at_.r, {{sine * sine, at_.r}, {-rest / pivot * cosine, current_}});
    rest *= sine;
    end_iteration(space_.dots(at_.r, at_.r).first);
  }

  /// The errors of x grow with the square of a direction's length, which has no bound if A is
  /// singular. Its recurrence gives that length.
  bool has_room(double farther, double near, double pivot) {
    auto& [older, old, between] = products_;
    const double squares =
        (1 + farther * farther * older + near * near * old + 2 * farther * near * between) /
        (pivot * pivot);
    products_ = {old, squares, -(farther * between + near * old) / pivot};
    return squares * largest_ * largest_ * space_.epsilon() < 100;
  }

  /// The latest of those that make the tridiagonal matrix triangular, and what it leaves the next.
  struct Rotations {
    double cosine = -1;
    double sine = 0;
    double carried = 0;
    double far = 0;
    /// The norm of the residual.
    double rest = 0;
  };

  NDArray earlier_ = space_.working_vector();
  NDArray current_ = space_.working_vector();
  NDArray image_ = space_.working_vector();
  NDArray old_image_ = space_.working_vector();
  NDArray direction_ = space_.working_vector();
  NDArray older_direction_ = space_.working_vector();
  double length_ = 0;
  double earlier_length_ = 0;
  double largest_ = 0;
  Rotations rotations_;
  /// Of the last two directions, each with itself and with the other.
  std::array<double, 3> products_{};
};

}  // namespace

std::unique_ptr<Recurrence> make_minres(const Setup& setup) {
  return std::make_unique<MinimalResiduals>(setup);
}

}  // namespace tulle::topi::solvers
