#include "arrays.h"

#include <cmath>

#include "loops.h"

namespace tulle::topi {
namespace {

using runtime::Device;
using runtime::NDArray;

/// Whether `to`, which is `from` in another type, stands for the same number but for rounding.
Expr is_faithful(const Expr& from, const Expr& to) {
  const DataType type = to.type();
  if (type.is_complex()) {
    return is_faithful(real_part(from), real_part(to)) &&
           is_faithful(imaginary_part(from), imaginary_part(to));
  }
  const Expr wide = cast(DataType::floating(64), from);
  if (type.is_float())
    return math("abs", {wide}) == HUGE_VAL || math("abs", {to}) != constant(type, HUGE_VAL);
  if (!from.type().is_float()) return cast(from.type(), to) == from && (to < 0) == (from < 0);
  const double end = std::ldexp(1.0, type.is_signed() ? type.bits - 1 : type.bits);
  return math("trunc", {wide}) >= (type.is_signed() ? -end : 0.0) && wide < end;
}

/// Also writes whether any element `is_misfit`, if there is that array.
void write_converted(const Frame& frame) {
  StmtBuilder& builder = frame.builder;
  const bool is_checked = frame.has("is_misfit");
  if (is_checked)
    frame.for_each(1, [&](const Expr& at) { builder.store(frame["is_misfit"], {at}, 0); });
  frame.for_each(frame.length("result"), [&](const Expr& at) {
    const Expr from = builder.let("from", frame["data"](at));
    const Expr to = builder.let("to", cast(frame["result"].dtype(), from));
    builder.store(frame["result"], {at}, to);
    if (is_checked)
      builder.when(!is_faithful(from, to), [&] { builder.store(frame["is_misfit"], {0}, 1); });
  });
}

void write_gathered(const Frame& frame) {
  const Expr zero = constant(frame["data"].dtype(), 0);
  frame.for_each(frame.length("result"), [&](const Expr& at) {
    const Expr position = frame.builder.let("position", to_index(frame["positions"](at)));
    frame.builder.store(frame["result"], {at}, select(position < 0, zero, frame["data"](position)));
  });
}

void write_scattered(const Frame& frame) {
  frame.for_each(frame.length("result"), [&](const Expr& at) {
    frame.builder.store(frame["result"], {to_index(frame["positions"](at))}, frame["data"](at));
  });
}

NDArray permuted(const char* name, void (*body)(const Frame&), const NDArray& data,
                 const NDArray& positions) {
  NDArray result = NDArray::empty(positions.shape(), data.dtype(), data.device());
  const auto flat = [](const NDArray& array) { return array.view({array.size()}, {1}); };
  Loops()
      .read("data", data)
      .read("positions", flat(positions))
      .write("result", flat(result))
      .run(unchecked_target("cuda"), name, body);
  return result;
}

}  // namespace

DataType type_of_sum(DataType a, DataType b) { return (var("a", a) + var("b", b)).type(); }

NDArray moved(const NDArray& array, Device device) {
  return array.device() == device ? array : array.copy(device);
}

NDArray converted(const NDArray& array, DataType dtype, sparse::Overflow overflow) {
  if (array.dtype() == dtype) return array;
  if (array.device().is_cpu()) return sparse::convert_values(array, dtype, overflow);
  const bool always_fits = dtype.is_bool() || array.dtype().is_bool() ||
                           (dtype.is_float() && (overflow == sparse::Overflow::kInfinity ||
                                                 dtype.bits > array.dtype().bits));
  NDArray result = NDArray::empty(array.shape(), dtype, array.device());
  const NDArray is_misfit = NDArray::empty({1}, DataType::signed_int(32), array.device());
  Loops loops = Loops().read("data", array).write("result", result);
  if (!always_fits) loops.write("is_misfit", is_misfit);
  loops.run(unchecked_target("cuda"), "convert", write_converted);
  if (always_fits || *is_misfit.copy(Device::cpu()).data<int32_t>() == 0) return result;
  // The host finds the first misfit, and names it.
  return moved(sparse::convert_values(array, dtype, overflow), array.device());
}

NDArray gathered(const NDArray& data, const NDArray& positions) {
  return data.device().is_cpu() ? sparse::gather(data, positions)
                                : permuted("gather", write_gathered, data, positions);
}

NDArray scattered(const NDArray& data, const NDArray& positions) {
  return data.device().is_cpu() ? sparse::scatter(data, positions)
                                : permuted("scatter", write_scattered, data, positions);
}

}  // namespace tulle::topi
