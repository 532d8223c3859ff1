// Incomplete factors without fill. Those of a Hermitian matrix are L and D · Lᴴ, so one kernel
// serves for both kinds.
#include <algorithm>
#include <cstring>

#include "kernels/arrays.h"
#include "kernels/cell.h"
#include "kernels/flat.h"
#include "matrix/structure.h"
#include "solvers/levels.h"
#include "solvers/state.h"
#include "solvers/triangular.h"
#include "tulle/base/error.h"
#include "tulle/runtime/threads.h"
#include "tulle/topi/algebra.h"

namespace tulle::topi {
namespace {

using runtime::NDArray;
using solvers::Levels;

// Each is a share of a row's magnitudes, which the last makes the diagonal outweigh.
constexpr std::array kShifts{0.0, 0x1p-10, 0x1p-8, 0x1p-6, 0x1p-4, 0x1p-2, 1.5};

enum Verdict : uint8_t { kSound, kSmall, kEmpty, kNotFinite, kNotPositive };

class RowFactoriser {
 public:
  RowFactoriser(const Frame& frame, Expr task, const Expr& row)
      : frame_(frame),
        builder_(frame.builder),
        values_(frame["values"]),
        task_(std::move(task)),
        row_(builder_.let("row", row)),
        begin_(index("indptr", row_)),
        middle_(index("diagonal", row_)),
        end_(index("indptr", row_ + 1)) {}

  void run(bool is_definite) const {
    const Expr size = load();
    const Expr given = builder_.let("given", values_(middle_));
    const Expr magnitude = builder_.let("magnitude", math("abs", {given}));
    const Expr sign = select(magnitude == 0, 1, given / magnitude);
    builder_.store(values_, {middle_}, given + sign * (size * frame_["shift"](0)));
    frame_.serial(begin_, middle_, [&](const Expr& position) { eliminate(position); });

    const Expr pivot = builder_.let("pivot", values_(middle_));
    const Expr measure = is_definite ? real_part(pivot) : math("abs", {pivot});
    const double least = size.type().bits == 64 ? 0x1p-26 : 0x1p-12;
    const Expr is_sound =
        measure > least * select(magnitude == 0, size, magnitude) && is_finite(pivot);
    Expr verdict = select(is_sound, +kSound, +kSmall);
    if (is_definite) verdict = select(real_part(given) > 0, verdict, +kNotPositive);
    verdict = select(size == 0, +kEmpty, select(is_finite(size), verdict, +kNotFinite));
    builder_.store(frame_["verdicts"], {row_}, verdict);
  }

 private:
  Expr index(const std::string& array, const Expr& at) const {
    return builder_.let(array + "_at", to_index(frame_[array](at)));
  }

  /// Copies the row, and gives the sum of its magnitudes.
  Expr load() const {
    const Cell size(builder_, "size", values_.dtype().part(), 0);
    frame_.serial(begin_, end_, [&](const Expr& position) {
      builder_.store(values_, {position}, frame_["data"](position));
      size.add(math("abs", {frame_["data"](position)}));
      if (frame_.has("places"))
        builder_.store(frame_["places"], {task_, index("indices", position)}, position);
    });
    return builder_.let("total", size.get());
  }

  /// Calls `body` with the position of a column among those from `first` to `last`, if it is there.
  void search(const Expr& first, const Expr& last, const Expr& column,
              const std::function<void(const Expr&)>& body) const {
    const auto at = [&](const Expr& i) { return to_index(frame_["indices"](i)); };
    const Expr found =
        bisect(builder_, first, last, [&](const Expr& i) { return at(i) >= column; });
    builder_.when(found < last && at(found) == column, [&] { body(found); });
  }

  /// Takes a multiple of an earlier row off this one. It walks the shorter, if they differ much.
  void eliminate(const Expr& position) const {
    const Expr earlier = index("indices", position);
    const Expr pivot = index("diagonal", earlier);
    const Expr last = index("indptr", earlier + 1);
    const Expr factor = builder_.let("factor", values_(position) / values_(pivot));
    builder_.store(values_, {position}, factor);
    const auto update = [&](const Expr& own, const Expr& other) {
      builder_.store(values_, {own}, values_(own) - factor * values_(other));
    };
    const Expr walks_earlier = builder_.let("walks_earlier", last - pivot < 16 * (end_ - position));
    builder_.when(walks_earlier, [&] {
      frame_.serial(pivot + 1, last, [&](const Expr& other) {
        const Expr column = index("indices", other);
        const auto found = [&](const Expr& own) { update(own, other); };
        if (!frame_.has("places")) return search(position + 1, end_, column, found);
        // What other rows have left there lies outside this one.
        const Expr own = builder_.let("own", to_index(frame_["places"](task_, column)));
        builder_.when((own > position) & (own < end_), [&] { found(own); });
      });
    });
    builder_.when(!walks_earlier, [&] {
      frame_.serial(position + 1, end_, [&](const Expr& own) {
        search(pivot + 1, last, index("indices", own),
               [&](const Expr& other) { update(own, other); });
      });
    });
  }

  const Frame& frame_;
  StmtBuilder& builder_;
  const Tensor& values_;
  Expr task_;
  Expr row_;
  Expr begin_;
  Expr middle_;
  Expr end_;
};

void write_factors(const Frame& frame, bool is_definite) {
  solvers::for_each_row(frame, [&](const Expr& task, const Expr& at) {
    RowFactoriser(frame, task, to_index(frame["order"](at))).run(is_definite);
  });
}

SparseMatrix with_whole_diagonal(const SparseMatrix& a) {
  if (solvers::levels_of(a, true).has_diagonal) return a;
  const NDArray numbers = NDArray::empty({a.rows() + 1}, kInt64);
  std::generate_n(numbers.data<int64_t>(), numbers.size(),
                  [next = int64_t{0}]() mutable { return next++; });
  const NDArray zeros = NDArray::empty({a.rows()}, a.dtype());
  std::memset(zeros.data(), 0, a.rows() * a.dtype().bytes());
  return add(a,
             a.with_entries({a.rows(), a.rows(), numbers, numbers.view({a.rows()}, {1})}, zeros));
}

/// The row of the first of the gravest verdicts, and that verdict.
std::pair<int64_t, Verdict> gravest(const NDArray& verdicts) {
  const NDArray host = moved(verdicts, runtime::Device::cpu());
  const auto* first = host.data<uint8_t>();
  const auto* found = std::max_element(first, first + host.size());
  return {found - first, host.size() == 0 ? kSound : static_cast<Verdict>(*found)};
}

SparseMatrix factors_of(const SparseMatrix& a, bool is_definite, const char* name) {
  const Levels& levels = solvers::levels_of(a, true);
  const auto [data, indices, indptr] =
      std::tuple(a.placed_data(), a.placed_pattern().indices, a.placed_pattern().indptr);
  const runtime::Device device = a.device();
  const NDArray shift = NDArray::empty({1}, a.dtype().part(), device);
  const NDArray values = NDArray::empty({a.entries()}, a.dtype(), device);
  const NDArray verdicts = NDArray::empty({a.rows()}, DataType::unsigned_int(8), device);
  Loops loops;
  loops.read("order", levels.order).read("diagonal", levels.diagonal).read("shift", shift);
  loops.read("data", data).read("indices", indices).read("indptr", indptr);
  loops.write("values", values).write("verdicts", verdicts);
  const int64_t threads = levels.stages.size() > 1 ? runtime::get_num_threads() : 1;
  if (device.is_cpu()) {
    const NDArray places = NDArray::empty({threads, a.rows()}, indices.dtype());
    std::memset(places.data(), 0, places.size() * places.dtype().bytes());
    loops.write("places", places);
  }
  Levels::declare(loops);
  const runtime::Function& kernel =
      loops.compile(unchecked_target(a.target()), "factorise", write_factors, is_definite);
  for (const double share : kShifts) {
    const NDArray wide = NDArray::empty({1}, DataType::floating(64));
    *wide.data<double>() = share;
    shift.copy_from(converted(wide, shift.dtype()));
    levels.run(kernel, loops.arrays(), threads);
    const auto [row, verdict] = gravest(verdicts);
    if (verdict == kSound) break;
    if (verdict == kEmpty)
      throw ValueError(name, " has a zero pivot in row ", row,
                       ", all of which is zero: A is singular");
    if (verdict == kNotFinite)
      throw ValueError(name, " needs finite values, but row ", row, " has others");
    if (verdict == kNotPositive) {
      throw ValueError(name, " needs a positive pivot in row ", row, ", but A[", row, ", ", row,
                       "] is not positive");
    }
    if (share == kShifts.back()) throw ValueError(name, " has a zero pivot in row ", row);
  }
  return a.adopting(matrix::placed_on(device, values));
}

Inverse incomplete(const SparseMatrix& a, bool is_definite, const char* name) {
  Inverse inverse = solvers::outline_of(a, name);
  const SparseMatrix factors = factors_of(with_whole_diagonal(a), is_definite, name);
  const LinearMap both = [forward = solvers::substitution(factors, {true, true}),
                          backward = solvers::substitution(factors, {false, false})](
                             const NDArray& in, const NDArray& out) {
    forward(in, out);
    backward(out, out);
  };
  inverse.start = [both] { return both; };
  return inverse;
}

}  // namespace

Inverse incomplete_lu(const SparseMatrix& a) { return incomplete(a, false, "ILU(0)"); }

Inverse incomplete_cholesky(const SparseMatrix& a) { return incomplete(a, true, "IC(0)"); }

}  // namespace tulle::topi
