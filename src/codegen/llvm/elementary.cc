#include "codegen/llvm/elementary.h"

#include <cmath>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "codegen/llvm/coefficients.h"
#include "codegen/llvm/libm.h"

namespace tulle::codegen::elementary {
namespace {

using llvm::Value;
using Table = Coefficients::Table;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

const Coefficients& tables(const Real& x) {
  return x.is_double() ? kDoubleCoefficients : kFloatCoefficients;
}

/// From here up all numbers are whole, and the lowest bit counts ones.
double first_whole(const Real& x) { return std::ldexp(1.0, x.fraction_bits()); }
/// Adding this rounds a small number to an integer, which then lies in the low bits.
double rounder(const Real& x) { return 1.5 * first_whole(x); }

/// Estrin's scheme, whose short chains keep more iterations of a loop in flight than Horner's.
Real polynomial(const Real& x, Table table) {
  // The terms that carry the rounding error are added last, one by one.
  const size_t last = table.size() > 8 ? 2 : 1;
  std::vector<Real> terms;
  for (const double coefficient : table.drop_front(last)) terms.push_back(x.number(coefficient));
  for (Real power = x; terms.size() > 1; power = power * power) {
    std::vector<Real> pairs;
    for (size_t k = 0; k < terms.size(); k += 2) {
      pairs.push_back(k + 1 < terms.size() ? terms[k + 1].times_plus(power, terms[k]) : terms[k]);
    }
    terms = std::move(pairs);
  }
  Real sum = terms[0];
  for (size_t k = last; k > 0; --k) sum = sum.times_plus(x, table[k - 1]);
  return sum;
}

/// x + x³ P(x²).
Real odd_polynomial(const Real& x, Table table) {
  const Real square = x * x;
  return (x * square).times_plus(polynomial(square, table), x);
}

// ---------------------------------------------------------------------------------------------
// Exponentials

/// x = n log(2) + exact + n `minus_ln2_low`, where the last two sum to at most log(2) / 2.
struct Reduced {
  Real n;
  Value* biased;  ///< Its low bits hold n + bias.
  Real exact;
  double minus_ln2_low;

  Real rest() const { return n.times_plus(minus_ln2_low, exact); }
};

Reduced reduce(const Real& x, int bias) {
  const Real shifted = x.times_plus(M_LOG2E, rounder(x) + bias);
  const Real n = shifted - (rounder(x) + bias);
  return {n, shifted.bits(), n.times_plus(-tables(x).ln2[0], x), -tables(x).ln2[1]};
}

/// The power of two whose exponent field is the low bits of `field`.
Real power_of_two(const Real& like, Value* field) {
  return like.from_bits(like.builder().CreateShl(field, like.fraction_bits()));
}

Real exp_near_zero(const Real& r) {
  return polynomial(r, tables(r).exp).times_plus(r, 1).times_plus(r, 1);
}

/// Where the result is a normal number.
Real exp_in_range(const Real& x) {
  const Reduced parts = reduce(x, x.exponent_bias());
  return exp_near_zero(parts.rest()) * power_of_two(x, parts.biased);
}

/// y 2ⁿ in two steps, of which only the last overflows or underflows. `twice_biased` holds n plus
/// twice the exponent's bias.
Real scale(const Real& y, Value* twice_biased) {
  Value* half = y.builder().CreateLShr(twice_biased, 1);
  const Real partly = y * power_of_two(y, half);
  return partly * power_of_two(y, y.builder().CreateSub(twice_biased, half));
}

/// Beyond this, exp is infinite on one side and zero on the other.
double exp_limit(const Real& x) { return x.is_double() ? 760 : 110; }

Real exp_within_limit(const Real& x) {
  const Reduced parts = reduce(x, 2 * x.exponent_bias());
  return scale(exp_near_zero(parts.rest()), parts.biased);
}

/// exp(|x|) / 2, which is finite a little longer than exp is.
Real half_exp_of_size(const Real& x) {
  const Reduced parts = reduce(x.abs().at_most(exp_limit(x)), 2 * x.exponent_bias() - 1);
  return scale(exp_near_zero(parts.rest()), parts.biased);
}

/// x² as a sum whose first term is far the larger, good to well beyond the type's precision.
std::pair<Real, Real> long_square(const Real& x) {
  if (x.fuses()) {
    const Real square = x * x;
    return {square, x.times_plus(x, -square)};
  }
  // So coarse a part of x has an exact square.
  const double splitter = rounder(x) / (x.is_double() ? 0x1p20 : 0x1p8);
  const Real high = x + splitter - splitter;
  return {high * high, (x - high) * (x + high)};
}

// ---------------------------------------------------------------------------------------------
// Logarithms

/// log(x) + `small` + `shift` log(2), for a positive normal x.
Real log_of_normal(const Real& x, const Real& shift, const std::optional<Real>& small = {}) {
  llvm::IRBuilder<>& b = x.builder();
  // x = 2ⁿ (1 + f), with 1 + f between the roots of a half and of two.
  Value* lowest = x.number(M_SQRT1_2).bits();
  Value* moved = b.CreateAdd(x.bits(), b.CreateSub(x.number(1).bits(), lowest));
  Value* fraction = b.CreateAnd(moved, (uint64_t{1} << x.fraction_bits()) - 1);
  const Real f = x.from_bits(b.CreateAdd(fraction, lowest)) - 1;
  Value* field = b.CreateLShr(moved, x.fraction_bits());
  const Real n = x.from_bits(b.CreateOr(field, x.number(first_whole(x)).bits())) +
                 (shift - (first_whole(x) + x.exponent_bias()));

  // 2 s = f - s f, which leaves the errors of s in a small term.
  const Real s = f / (f + 2);
  const Real square = s * s;
  const Real factor = polynomial(square, tables(x).log).times_plus(square, -f);
  const Real low = small ? n.times_plus(tables(x).ln2[1], *small) : n * tables(x).ln2[1];
  return n.times_plus(tables(x).ln2[0], f + s.times_plus(factor, low));
}

/// `logarithm` where x is positive and finite, and log(x) elsewhere.
Real with_log_ends(const Real& logarithm, const Real& x) {
  const Real below = x.number(kNaN).unless(x == 0, -kInfinity);
  return below.unless(x > 0, logarithm.unless(x == kInfinity, x));
}

// ---------------------------------------------------------------------------------------------
// Sine and cosine

/// An angle as a count of quarter turns, and the sine and cosine of what is left.
struct Turned {
  Real count;  ///< It lies in the low bits.
  Real sine;
  Real cosine;

  Value* is_odd() const { return count.builder().CreateIsNeg(count.bit_on_top(0)); }
};

/// `size` plus so many quarter turns. `size` is not negative, nor huge.
Turned turn(const Real& size, int quarters) {
  const Real shifted = size.times_plus(M_2_PI, rounder(size) + quarters);
  const Real n = shifted - (rounder(size) + quarters);
  Real r = size;
  for (const double piece : size.fuses() ? tables(r).half_pi : tables(r).half_pi_short) {
    r = n.times_plus(-piece, r);
  }
  const Real sine = odd_polynomial(r, tables(r).sin);
  const Real square = r * r;
  return {shifted, sine, polynomial(square, tables(r).cos).times_plus(square, 1)};
}

Real turned_sine(const Real& size, int quarters) {
  const Turned angle = turn(size, quarters);
  return angle.sine.unless(angle.is_odd(), angle.cosine).flipped_by(angle.count.bit_on_top(1));
}

/// The other side of a right triangle whose longest is 1.
Real other_side(const Real& x) {
  const Real square = (x.number(1) - x) * (x + 1);
  return x.with(x.builder().CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, square.value()));
}

/// `usual`, but libm's result where the pieces of pi are too few for x.
Real with_huge_angles(const Real& usual, const char* name, const Real& x) {
  const double limit = x.is_double() ? 0x1p22 : x.fuses() ? 0x1p16 : 0x1p12;
  return x.with(call_libm(x.builder(), name, {x.value()}, x.abs() > limit, usual.value()));
}

// ---------------------------------------------------------------------------------------------
// Powers and remainders

Real converted(const Real& x, llvm::Type* element) {
  return x.with(x.builder().CreateFPCast(x.value(), x.value()->getType()->getWithNewType(element)));
}

/// The power of a float that is not negative.
Real power_of_size(const Real& size, const Real& y) {
  llvm::IRBuilder<>& b = y.builder();
  const Real wide = converted(size, b.getDoubleTy());
  // 0 and infinity pass for 2 to the -1023 and 1024, which a tiny y would bring into range.
  const Real ends =
      size.number(0).unless(size == 0, -kInfinity).unless(size > 0x1.FFFFFEp127, size);
  const Real logarithm = log_of_normal(wide, wide.number(0)) + converted(ends, b.getDoubleTy());
  const Real exponent = logarithm * converted(y, b.getDoubleTy());
  const Real result = exp_in_range(exponent.at_most(exp_limit(y)).at_least(-exp_limit(y)));
  return size.unless(size == size, converted(result, b.getFloatTy()));
}

}  // namespace

Real exp(const Real& x) {
  return exp_within_limit(x.at_most(exp_limit(x)).at_least(-exp_limit(x)));
}

Real expm1(const Real& x) {
  // Half the result is computed, so that the power of two stays finite.
  const Reduced parts =
      reduce(x.at_most(x.is_double() ? 710 : 89).at_least(-40), x.exponent_bias() - 1);
  const Real half_scale = power_of_two(x, parts.biased);
  const Real r = parts.rest();
  const Real low =
      (r * r).times_plus(polynomial(r, tables(x).expm1), parts.n * parts.minus_ln2_low);
  const Real half =
      half_scale.times_plus(low, half_scale.times_plus(parts.exact, half_scale - 0.5));
  return (half + half).unless(x.abs() < 0x1p-60, x);
}

Real log(const Real& x) {
  Value* subnormal = x < std::ldexp(1.0, 1 - x.exponent_bias());
  const Real normal = x * x.number(1).unless(subnormal, 0x1p64);
  return with_log_ends(log_of_normal(normal, x.number(0).unless(subnormal, -64)), x);
}

Real log1p(const Real& x) {
  const Real sum = x + 1;
  const Real lost = (x - (sum - 1)) / sum;
  return with_log_ends(log_of_normal(sum, x.number(0), lost), sum).unless(x == 0, x);
}

Real tanh(const Real& x) {
  const Real size = x.abs().at_most(20);
  const Real far = x.number(1) - x.number(2) / (exp_in_range(size + size) + 1);
  const Real near = odd_polynomial(size, tables(x).tanh);
  return far.unless(size < 0.75, near).flipped_by(x.bits());
}

Real sigmoid(const Real& x) {
  const Real small = exp_within_limit((-x.abs()).at_least(-exp_limit(x)));
  const Real top = small.unless(x > 0, 1);
  return top / (small + 1);
}

Real erf(const Real& x) {
  const Real size = x.abs().at_most(x.is_double() ? 6 : 4);
  const Real far = x.number(1) - exp_in_range(polynomial(size - 1, tables(x).erf_far));
  const Real near = polynomial(size * size, tables(x).erf_near).times_plus(size, size);
  return far.unless(size < 1, near).flipped_by(x.bits());
}

Real erfc(const Real& x) {
  const Real size = x.abs().at_most(x.is_double() ? 27.5 : 10.25);
  const auto [high, low] = long_square(size);
  const Reduced parts = reduce(x.fuses() ? -high : -(high + low), 2 * x.exponent_bias());
  const Real exact = parts.n.times_plus(-tables(x).ln2[0], -high);
  const Real bell = exp_near_zero(exact + parts.n.times_plus(parts.minus_ln2_low, -low));
  const Real rough = bell / size.times_plus(2, 1);
  const Real w = size / (size + 3);
  const Real excess = w * polynomial(w - 0.5, tables(x).erfc);
  const Real tail = scale(rough.times_plus(excess, rough), parts.biased);
  const Real head = x.number(2) - tail;
  return tail.unless(x < 0, head);
}

Real sin(const Real& x) {
  return with_huge_angles(turned_sine(x.abs(), 0).flipped_by(x.bits()), "sin", x);
}

Real cos(const Real& x) { return with_huge_angles(turned_sine(x.abs(), 1), "cos", x); }

Real tan(const Real& x) {
  const Turned angle = turn(x.abs(), 0);
  const Real top = angle.sine.unless(angle.is_odd(), -angle.cosine);
  const Real bottom = angle.cosine.unless(angle.is_odd(), angle.sine);
  return with_huge_angles((top / bottom).flipped_by(x.bits()), "tan", x);
}

Real atan2(const Real& y, const Real& x) {
  const Real height = y.abs();
  const Real width = x.abs();
  Value* is_steep = height > width;
  const Real slope = height.unless(is_steep, width) / width.unless(is_steep, height);
  // That is NaN for two zeros, and for two infinities.
  const Real flat = odd_polynomial(slope, tables(x).atan)
                        .unless(height == width, x.number(M_PI_4).unless(width == 0, 0));
  const Real acute = flat.unless(is_steep, x.number(M_PI_2) - flat);
  return acute.unless(x.builder().CreateIsNeg(x.bits()), x.number(M_PI) - acute)
      .flipped_by(y.bits());
}

Real atan(const Real& x) { return atan2(x, x.number(1)); }

Real asin(const Real& x) { return atan2(x, other_side(x)); }

Real acos(const Real& x) { return atan2(other_side(x), x); }

Real sinh(const Real& x) {
  const Real half = half_exp_of_size(x);
  const Real far = half - x.number(0.25) / half;
  return far.unless(x.abs() < 1, odd_polynomial(x.abs(), tables(x).sinh)).flipped_by(x.bits());
}

Real cosh(const Real& x) {
  const Real half = half_exp_of_size(x);
  return half + x.number(0.25) / half;
}

Real fmod(const Real& x, const Real& y) {
  llvm::IRBuilder<>& b = x.builder();
  // The product below must not be rounded. Unfused, only that of floats in a double is exact.
  llvm::Type* own = x.value()->getType()->getScalarType();
  const Real size = converted(x.abs(), x.fuses() ? own : b.getDoubleTy());
  const Real step = converted(y.abs(), x.fuses() ? own : b.getDoubleTy());
  const double limit = x.is_double() && !x.fuses() ? 1 : first_whole(x);
  const Real quotient = size / step;
  const Real nearest = quotient + first_whole(size) - first_whole(size);
  const Real gap = (-nearest).times_plus(step, size);
  const Real rest = converted(gap.unless(gap < 0, gap + step), own).flipped_by(x.bits());
  Value* is_hard = b.CreateOr(quotient > limit, step == kInfinity);
  return x.with(call_libm(b, "fmod", {x.value(), y.value()}, is_hard, rest.value()));
}

Real power(const Real& x, const Real& y) {
  llvm::IRBuilder<>& b = x.builder();
  const Real size = x.abs();
  Value* is_one = b.CreateOr(y == 0, size == 1);
  const Real magnitude = power_of_size(size, y).unless(is_one, 1);

  // From twice `first_whole` up, every number is even.
  const Real count = y.abs().at_most(2 * first_whole(y));
  const Real shift = y.number(0).unless(count < first_whole(y), first_whole(y));
  const Real shifted = count + shift;
  Value* whole = shifted - shift == count;
  const Real sign =
      y.number(0).unless(whole, y.from_bits(b.CreateAnd(x.bits(), shifted.bit_on_top(0))));
  Value* negative = b.CreateAnd(x<0, x> - kInfinity);
  return magnitude.flipped_by(sign.bits()).unless(b.CreateAnd(negative, b.CreateNot(whole)), kNaN);
}

}  // namespace tulle::codegen::elementary
