// Elementary functions as inline code: a range reduction and a polynomial.
//
// No lane depends on another or on their number, so a scalar and every width of vector give the
// same bits. docs/accuracy.md has the errors.
#pragma once

#include "codegen/llvm/real.h"

namespace tulle::codegen::elementary {

Real exp(const Real& x);
Real expm1(const Real& x);
Real log(const Real& x);
Real log1p(const Real& x);
Real tanh(const Real& x);
Real sigmoid(const Real& x);
Real erf(const Real& x);
Real erfc(const Real& x);
Real sinh(const Real& x);
Real cosh(const Real& x);
Real atan2(const Real& y, const Real& x);
Real atan(const Real& x);
Real asin(const Real& x);
Real acos(const Real& x);
/// These three branch, to leave huge arguments to libm.
Real sin(const Real& x);
Real cos(const Real& x);
Real tan(const Real& x);
/// Exact. It leaves huge quotients to libm.
Real fmod(const Real& x, const Real& y);
/// For floats only, since it computes in doubles.
Real power(const Real& x, const Real& y);

}  // namespace tulle::codegen::elementary
