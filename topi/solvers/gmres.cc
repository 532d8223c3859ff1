// Restarted GMRES, preconditioned on the right, so that it minimises the residual of A itself.
#include <algorithm>

#include "kernels/arrays.h"
#include "solvers/recurrence.h"

namespace tulle::topi::solvers {
namespace {

using Column = std::vector<Scalar>;

// Gram-Schmidt is done again if it leaves less than this share of a vector.
constexpr double kLeastKept = 0.03;
// A whole cycle that gains less than this share would be followed by the same one.
constexpr double kLeastGain = 1e-6;

struct Rotation {
  Scalar cosine;
  double sine;

  void apply(Scalar& upper, Scalar& lower) const {
    const Scalar old = std::exchange(upper, std::conj(cosine) * upper + sine * lower);
    lower = cosine * lower - sine * old;
  }
};

class GeneralisedResiduals final : public HostRecurrence {
 public:
  explicit GeneralisedResiduals(const Setup& setup)
      : HostRecurrence(setup),
        restart_(setup.restart),
        basis_(NDArray::empty({restart_, space_.rows()}, space_.dtype(), space_.device())) {}

  void settle() override {
    const size_t count = triangle_.size();
    Column weights(rest_.begin(), rest_.begin() + static_cast<ptrdiff_t>(count));
    for (size_t j = count; j-- > 0;) {
      weights[j] /= triangle_[j][j];
      for (size_t i = 0; i < j; ++i) weights[i] -= triangle_[j][i] * weights[j];
    }
    taken_.resize(count);
    Column change(count);
    for (size_t j = 0; j < count; ++j)
      change[j] = std::exchange(taken_[j], weights[j]) - weights[j];
    if (std::all_of(change.begin(), change.end(), [](Scalar v) { return v == 0.0; })) return;
    space_.scale(at_.r, 0, at_.r);
    take_off(change, at_.r);
    inverse_.apply(space_, at_.r, image_);
    space_.blend(at_.x, {{1, at_.x}, {1, image_}});
  }

 private:
  NDArray vector(size_t number) const {
    return basis_.view({space_.rows()}, {1}, static_cast<int64_t>(number) * space_.rows());
  }
  NDArray first_vectors(size_t count) const {
    return basis_.view({static_cast<int64_t>(count), space_.rows()}, {space_.rows(), 1});
  }

  /// Takes these multiples of the first vectors off `w`.
  void take_off(const Column& factors, const NDArray& w) const {
    const auto count = static_cast<int64_t>(factors.size());
    const NDArray given = NDArray::empty({count, 2}, DataType::floating(64));
    std::copy(factors.begin(), factors.end(), given.data<Scalar>());
    take_off_(w, w, first_vectors(count), moved(given, space_.device()));
  }

  /// Makes `work_` orthogonal to the first vectors. Gives its parts along them, and its new norm.
  std::pair<Column, double> orthogonalise(size_t count) const {
    Column total(count);
    double squares = 0;
    for (int pass = 0; pass < 2; ++pass) {
      const NDArray parts =
          NDArray::empty({static_cast<int64_t>(count), 2}, DataType::floating(64), space_.device());
      project_(parts, first_vectors(count), work_);
      const NDArray host = moved(parts, runtime::Device::cpu());
      const auto& all_reduce = space_.system().all_reduce;
      if (all_reduce) all_reduce(host.data<double>(), static_cast<int>(host.size()));
      const Column factors(host.data<Scalar>(), host.data<Scalar>() + count);
      take_off(factors, work_);
      double removed = 0;
      for (size_t i = 0; i < count; ++i) {
        total[i] += factors[i];
        removed += std::norm(factors[i]);
      }
      squares = space_.dots(work_, work_).first;
      if (!(squares < kLeastKept * kLeastKept * removed)) break;
    }
    return {total, std::sqrt(squares)};
  }

  void begin(double squares) override {
    largest_ = 0;
    begin_cycle(at_.r, std::sqrt(squares));
  }

  void begin_cycle(const NDArray& residual, double norm) {
    space_.scale(vector(0), 1 / norm, residual);
    first_norm_ = norm;
    rest_ = {norm};
    triangle_.clear();
    rotations_.clear();
    taken_.clear();
  }

  /// The rotations give the residual as a sum of the basis and of the vector that would follow it.
  void restart(double last_norm) {
    settle();
    const double norm = std::abs(rest_.back());
    if (norm > (1 - kLeastGain) * first_norm_) return stop(Stop::kStalled);
    Column factors(restart_ + 1);
    factors.back() = rest_.back();
    for (size_t j = restart_; j-- > 0;)
      Rotation{std::conj(rotations_[j].cosine), -rotations_[j].sine}.apply(factors[j],
                                                                           factors[j + 1]);
    const Scalar last = factors.back() / last_norm;
    factors.pop_back();
    space_.scale(image_, 0, image_);
    for (Scalar& factor : factors) factor = -factor;
    take_off(factors, image_);
    // Only a row of the basis can take a complex factor, and the first is no longer needed.
    space_.scale(vector(0), 1, work_);
    take_off({-last}, image_);
    begin_cycle(image_, std::sqrt(space_.dots(image_, image_).first));
  }

  void iterate() override {
    const size_t step = triangle_.size();
    inverse_.apply(space_, vector(step), image_);
    space_.system().multiply(image_, work_);
    auto [column, norm] = orthogonalise(step + 1);
    if (!std::isfinite(norm)) return stop(Stop::kNonFinite);
    for (size_t i = 0; i < step; ++i) rotations_[i].apply(column[i], column[i + 1]);
    const double pivot = length_of(std::abs(column[step]), norm);
    for (const Scalar value : column) largest_ = std::max(largest_, std::abs(value));
    // Only the first pivot tells of A alone: later ones also shrink once the basis is exhausted.
    if (pivot <= space_.epsilon() * largest_)
      return stop(step == 0 ? Stop::kSingular : Stop::kExhausted);
    rotations_.push_back({column[step] / pivot, norm / pivot});
    column[step] = pivot;
    triangle_.push_back(std::move(column));
    rest_.emplace_back();
    rotations_.back().apply(rest_[step], rest_[step + 1]);
    end_iteration(std::norm(rest_.back()));
    if (!is_running()) return;
    if (triangle_.size() == static_cast<size_t>(restart_)) return restart(norm);
    space_.scale(vector(step + 1), 1 / norm, work_);
  }

  int64_t restart_;
  NDArray basis_;
  const NDArray work_ = space_.working_vector();
  const NDArray image_ = space_.working_vector();
  const runtime::Function& project_ = space_.kernels().project();
  const runtime::Function& take_off_ = space_.kernels().take_off();

  /// The columns of the Hessenberg matrix after its rotations, and the rotated right-hand side.
  std::vector<Column> triangle_;
  std::vector<Rotation> rotations_;
  Column rest_;
  /// The multiples of the basis that x has already got.
  Column taken_;
  double first_norm_ = 0;
  double largest_ = 0;
};

}  // namespace

std::unique_ptr<Recurrence> make_gmres(const Setup& setup) {
  return std::make_unique<GeneralisedResiduals>(setup);
}

}  // namespace tulle::topi::solvers
