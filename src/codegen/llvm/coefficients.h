// Written by scripts/fit_polynomials.py. Polynomials start with the lowest power.
#pragma once

#include <llvm/ADT/ArrayRef.h>

namespace tulle::codegen {

struct Coefficients {
  using Table = llvm::ArrayRef<double>;

  Table exp;            ///< exp(r) = 1 + r + r² P(r)
  Table expm1;          ///< expm1(r) = r + r² P(r)
  Table log;            ///< log((1 + s) / (1 - s)) = 2 s + s³ P(s²)
  Table tanh;           ///< tanh(x) = x + x³ P(x²), up to 0.75
  Table sin;            ///< sin(r) = r + r³ P(r²)
  Table cos;            ///< cos(r) = 1 + r² P(r²)
  Table erf_near;       ///< erf(x) = x + x P(x²), up to 1
  Table erf_far;        ///< erf(x) = 1 - exp(P(x - 1)), from 1
  Table erfc;           ///< erfc(x) = exp(-x²) (1 + w P(w - ½)) / (1 + 2 x), w = x / (x + 3)
  Table ln2;            ///< Two pieces. The first, times an exponent, is exact.
  Table half_pi;        ///< Three pieces.
  Table half_pi_short;  ///< Four pieces, of which three have half the bits.
};

inline constexpr double kFloatExp[] = {0.499999881, 0.166665182, 0.0416696556, 0.00836896524,
                                       0.00137448544};
inline constexpr double kFloatExpm1[] = {0.5,           0.166666657,   0.0416664779,
                                         0.00833356846, 0.00139337126, 0.000197417525};
inline constexpr double kFloatLog[] = {0.6666677, 0.399781972, 0.298564047};
inline constexpr double kFloatTanh[] = {-0.333333164, 0.133327216,    -0.0538946986,
                                        0.0214584321, -0.00766687281, 0.00174239476};
inline constexpr double kFloatSin[] = {-0.166666552, 0.00833217893, -0.000195160348};
inline constexpr double kFloatCos[] = {-0.5, 0.0416666456, -0.00138873013, 2.44307284e-05};
inline constexpr double kFloatErfNear[] = {0.128379166,   -0.376126289,  0.112836175,
                                           -0.0268550664, 0.00519057596, -0.000802905415,
                                           7.91385974e-05};
inline constexpr double kFloatErfFar[] = {-1.84960556,   -2.63896537,   -0.84313041,
                                          -0.0414612964, 0.00983301736, -0.00178799941,
                                          0.00017646054};
inline constexpr double kFloatErfc[] = {0.506016135,  -1.55451691, 2.72853231,    -3.38271713,
                                        2.9488554,    -1.52679765, 0.00606781663, 0.643313408,
                                        -0.254665911, -0.26873076};
inline constexpr double kFloatLn2[] = {0.693145752, 1.42860677e-06};
inline constexpr double kFloatHalfPi[] = {1.57079637, -4.37113883e-08, -1.71512451e-15};
inline constexpr double kFloatHalfPiShort[] = {1.57080078, -4.45358455e-06, -8.70613803e-10,
                                               6.22337197e-14};
inline constexpr Coefficients kFloatCoefficients = {
    kFloatExp,     kFloatExpm1,  kFloatLog,  kFloatTanh, kFloatSin,    kFloatCos,
    kFloatErfNear, kFloatErfFar, kFloatErfc, kFloatLn2,  kFloatHalfPi, kFloatHalfPiShort};

inline constexpr double kDoubleExp[] = {
    0.50000000000000133,    0.16666666666666488,   0.041666666666511899,  0.0083333333334472803,
    0.0013888888947761694,  0.0001984126960715116, 2.480148927152954e-05, 2.7557497446585526e-06,
    2.7631498668018328e-07, 2.502802615187348e-08};
inline constexpr double kDoubleExpm1[] = {0.5,
                                          0.16666666666666677,
                                          0.041666666666666602,
                                          0.0083333333333214382,
                                          0.0013888888888928348,
                                          0.00019841269886594417,
                                          2.4801587227602839e-05,
                                          2.7557243742883036e-06,
                                          2.755736177676457e-07,
                                          2.5109200491363274e-08,
                                          2.0886695026039867e-09};
inline constexpr double kDoubleLog[] = {
    0.66666666666667251, 0.39999999999469832, 0.28571428731091653, 0.22222199656802816,
    0.18183511159637628, 0.15315343737663165, 0.14783583161181021};
inline constexpr double kDoubleTanh[] = {
    -0.33333333333333282,    0.13333333333325506,   -0.05396825396421822,    0.021869488432445988,
    -0.0088632339650224212,  0.0035921128778113429, -0.00145573500421857,    0.00058957245610155899,
    -0.00023765076360368159, 9.349202792994375e-05, -3.3667828180706537e-05, 9.523084457793266e-06,
    -1.4938830794824059e-06};
inline constexpr double kDoubleSin[] = {-0.16666666666666632,    0.008333333333322231,
                                        -0.00019841269829515843, 2.7557313554351412e-06,
                                        -2.5050732214188911e-08, 1.5895091175179703e-10};
inline constexpr double kDoubleCos[] = {-0.5,
                                        0.041666666666666588,
                                        -0.0013888888888872119,
                                        2.4801587288219773e-05,
                                        -2.7557313985285193e-07,
                                        2.0875673117337142e-09,
                                        -1.1357039284801256e-11};
inline constexpr double kDoubleErfNear[] = {
    0.12837916709551256,     -0.37612638903183471,    0.11283791670943155,
    -0.026866170643008853,   0.0052239776055402736,   -0.00085483259091487696,
    0.00012055293120684955,  -1.4924705483724844e-05, 1.6447064728088861e-06,
    -1.6205900350020911e-07, 1.3709517742522232e-08,  -7.7772125989564507e-10};
inline constexpr double kDoubleErfFar[] = {
    -1.8496055099332482,    -2.6389675142347824,     -0.8431072563591856,
    -0.04156109802856596,   0.010033825208465514,    -0.0019779013675949794,
    0.00023731695264984541, 2.6295106117200125e-05,  -2.719692131811655e-05,
    9.668869438393569e-06,  -2.1296836576050526e-06, 2.0331175000304943e-07,
    5.8745653681915177e-08, -3.3651824588444369e-08, 8.583953675549194e-09,
    -1.32998646008604e-09,  1.2041372447780447e-10,  -4.9142181047872708e-12};
inline constexpr double kDoubleErfc[] = {
    0.50601611653945933,     -1.5545166575772429,   2.7285349603268587,    -3.3827473814097702,
    2.9487375335342718,      -1.5257613170200741,   0.0088967240378941218, 0.62973085440339527,
    -0.29245222563301132,    -0.21364369676500058,  0.21191961143523205,   0.088565262529708852,
    -0.13657611589367749,    -0.056135792807692507, 0.088220754356909722,  0.050706049109288574,
    -0.05418518173626196,    -0.050368019111100053, 0.025396319507408654,  0.043346043443941211,
    -0.00096185115160889135, -0.022483840275855937, -0.0087124497943203739};
inline constexpr double kDoubleLn2[] = {0.6931471805601177, -1.7239444525614835e-13};
inline constexpr double kDoubleHalfPi[] = {1.5707963267948966, 6.123233995736766e-17,
                                           -1.4973849048591698e-33};
inline constexpr double kDoubleHalfPiShort[] = {1.5707963407039642, -1.3909067675399456e-08,
                                                6.1232339320535943e-17, 6.3683171635109499e-25};
inline constexpr Coefficients kDoubleCoefficients = {
    kDoubleExp,     kDoubleExpm1,  kDoubleLog,  kDoubleTanh, kDoubleSin,    kDoubleCos,
    kDoubleErfNear, kDoubleErfFar, kDoubleErfc, kDoubleLn2,  kDoubleHalfPi, kDoubleHalfPiShort};

/// atan(x) = x + x³ P(x²), up to 1
inline constexpr double kFloatAtan[] = {-0.333333015,  0.199986011,   -0.142646506,
                                        0.109537497,   -0.0840675756, 0.0579974987,
                                        -0.0312044062, 0.0109231314,  -0.0017944728};
/// sinh(x) = x + x³ P(x²), up to 1
inline constexpr double kFloatSinh[] = {0.166666672, 0.00833331421, 0.000198419089, 2.78846096e-06};

}  // namespace tulle::codegen
