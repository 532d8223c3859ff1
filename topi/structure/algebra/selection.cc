#include "tulle/topi/selection.h"

#include <algorithm>

#include "kernels/arrays.h"
#include "kernels/flat.h"
#include "kernels/new_pattern.h"
#include "tulle/base/error.h"
#include "tulle/topi/conversions.h"
#include "tulle/topi/promotion.h"

namespace tulle::topi {
namespace {

using runtime::NDArray;
using Listed = std::vector<int64_t>;

// Selectors.

int64_t count_of(const Selector& selector) {
  const auto* range = std::get_if<Positions>(&selector);
  return range != nullptr ? range->count : std::get<NDArray>(selector).size();
}

NDArray array_of(const Listed& positions) {
  NDArray array = NDArray::empty({static_cast<int64_t>(positions.size())}, kInt64);
  std::copy(positions.begin(), positions.end(), array.data<int64_t>());
  return array;
}

Listed listed(const Selector& selector) {
  Listed positions(count_of(selector));
  const auto* range = std::get_if<Positions>(&selector);
  for (int64_t i = 0; i < count_of(selector); ++i) {
    positions[i] = range != nullptr ? range->start + i * range->step
                                    : std::get<NDArray>(selector).data<int64_t>()[i];
  }
  return positions;
}

/// An array comes back as int64 on the host, counted from the start.
Selector checked(const Selector& selector, int64_t length, const char* axis) {
  const auto refuse = [&](auto position) {
    throw ValueError("the subscript ", position, " is outside a matrix of ", length, " ", axis);
  };
  if (const auto* range = std::get_if<Positions>(&selector)) {
    if (range->count < 0) throw ValueError("cannot select ", range->count, " ", axis);
    if (range->count == 0) return Positions();
    const __int128_t last = range->start + __int128_t{range->count - 1} * range->step;
    if (range->start < 0 || range->start >= length) refuse(range->start);
    if (last < 0 || last >= length) refuse(static_cast<double>(last));
    return Positions{range->start, range->count, range->count == 1 ? 1 : range->step};
  }
  const auto& given = std::get<NDArray>(selector);
  if (given.size() == 0) return Positions();
  if (given.rank() != 1 || !given.dtype().is_integer()) {
    throw TypeError("subscripts must be a vector of integers, but have rank ", given.rank(),
                    " and dtype ", given.dtype());
  }
  NDArray array = sparse::convert_values(given, kInt64);
  std::for_each_n(array.data<int64_t>(), array.size(), [&](int64_t& position) {
    if (position < -length || position >= length) refuse(position);
    if (position < 0) position += length;
  });
  return array;
}

void add_selector(Loops& loops, const std::string& name, const Selector& selector,
                  runtime::Device device) {
  if (const auto* range = std::get_if<Positions>(&selector)) {
    loops.size(name + "_start", range->start).size(name + "_step", range->step);
  } else {
    loops.read(name, moved(std::get<NDArray>(selector), device));
  }
  loops.size(name + "_count", count_of(selector));
}

Expr selected(const Frame& frame, const std::string& name, const Expr& at) {
  return frame.builder.let(
      name, frame.has(name) ? to_index(frame[name](at))
                            : frame.size(name + "_start") + at * frame.size(name + "_step"));
}

// Kernels.

Loops reading(const SparseMatrix& a) {
  const CompressedArrays arrays = to_csr(a);
  Loops loops;
  loops.read("data", arrays.data).read("indices", arrays.indices).read("indptr", arrays.indptr);
  return loops;
}

struct Row {
  Row(const Frame& given, const Expr& row)
      : frame(given),
        begin(frame.builder.let("begin", to_index(frame["indptr"](row)))),
        end(frame.builder.let("end", to_index(frame["indptr"](row + 1)))) {}

  Expr column(const Expr& position) const { return to_index(frame["indices"](position)); }

  /// The position of the first entry in this column or a later one.
  Expr from(const Expr& wanted) const {
    return bisect(frame.builder, begin, end, [&](const Expr& at) { return column(at) >= wanted; });
  }

  void copy(const NewRow& out, const Expr& first, const Expr& last, const Expr& shift) const {
    out.append_each(last - first, [&](const Expr& i) {
      out.put(i, column(first + i) + shift, [&] { return std::vector{frame["data"](first + i)}; });
    });
  }

  const Frame& frame;
  Expr begin;
  Expr end;
};

/// How the new number of a column is found.
enum class Columns : uint8_t { kAll, kAdjacent, kStepped, kMapped, kListed };

/// Negative for a column that is left out.
Expr new_column(const Frame& frame, Columns how, const Expr& column) {
  if (how == Columns::kMapped) return to_index(frame["map"](column));
  const Expr& count = frame.size("columns_count");
  if (how == Columns::kStepped) {
    const Expr offset = column - frame.size("columns_start");
    const Expr& step = frame.size("columns_step");
    return select(offset % step == 0 && offset / step < count, offset / step, -1);
  }
  const auto at = [&](const Expr& i) { return to_index(frame["columns"](i)); };
  const Expr found =
      bisect(frame.builder, 0, count, [&](const Expr& i) { return at(i) >= column; });
  return select(found < count && at(found) == column, found, -1);
}

void write_submatrix(const Frame& frame, Columns how) {
  frame.for_each(frame.size("rows_count"), [&](const Expr& at) {
    const Row row(frame, selected(frame, "rows", at));
    NewRow::write(frame, at, [&](const NewRow& out) {
      if (how == Columns::kAll) return row.copy(out, row.begin, row.end, 0);
      if (how == Columns::kAdjacent) {
        const Expr& start = frame.size("columns_start");
        return row.copy(out, row.from(start), row.from(start + frame.size("columns_count")),
                        -start);
      }
      frame.serial(row.begin, row.end, [&](const Expr& position) {
        const Expr old = frame.builder.let("old", row.column(position));
        const Expr column = frame.builder.let("column", new_column(frame, how, old));
        out.append_if(column >= 0, column, [&] { return std::vector{frame["data"](position)}; });
      });
    });
  });
}

void write_elements(const Frame& frame) {
  frame.for_each(frame.length("result"), [&](const Expr& at) {
    const Row row(frame, selected(frame, "rows", at));
    const Expr column = selected(frame, "columns", at);
    const Expr found = row.from(column);
    frame.builder.store(frame["result"], {at},
                        select(found < row.end && row.column(found) == column, frame["data"](found),
                               constant(frame["data"].dtype(), 0)));
  });
}

void write_band(const Frame& frame, bool outside) {
  frame.for_each(frame.length("indptr") - 1, [&](const Expr& at) {
    const Row row(frame, at);
    const Expr first = row.from(at + frame.size("lowest"));
    const Expr last = max(first, row.from(at + frame.size("highest") + 1));
    NewRow::write(frame, at, [&](const NewRow& out) {
      if (!outside) return row.copy(out, first, last, 0);
      row.copy(out, row.begin, first, 0);
      row.copy(out, last, row.end, 0);
    });
  });
}

void write_part(const Frame& frame) {
  frame.for_each(frame.length("indptr") - 1, [&](const Expr& at) {
    const Row row(frame, at);
    NewRow::write(frame, frame.size("first") + at * frame.size("step"), [&](const NewRow& out) {
      row.copy(out, row.begin, row.end, frame.size("shift"));
    });
  });
}

template <typename Body, typename Parameter>
SparseMatrix made(const char* name, const SparseMatrix& a, int64_t rows, int64_t columns,
                  const Loops& loops, Body body, Parameter parameter) {
  NewPattern result(name, unchecked_target(a.target()), a.device(), rows, columns);
  result.count(loops, body, parameter);
  result.allocate({a.dtype()});
  result.fill(loops, body, parameter);
  return a.with_entries(result.pattern(), result.values(), a.is_pattern());
}

/// For columns that increase.
SparseMatrix in_order(const SparseMatrix& a, const Selector& rows, const Selector& columns) {
  // A table of all columns is worth so many times the work of reading the rows.
  constexpr int64_t kMostSpare = 8;
  const int64_t width = count_of(columns);
  Loops loops = reading(a);
  add_selector(loops, "rows", rows, a.device());
  add_selector(loops, "columns", columns, a.device());
  Columns how = Columns::kListed;
  const int64_t mean_length = a.entries() / std::max<int64_t>(a.rows(), 1) + 1;
  if (width == a.columns()) {
    how = Columns::kAll;
  } else if (const auto* range = std::get_if<Positions>(&columns)) {
    how = range->step == 1 ? Columns::kAdjacent : Columns::kStepped;
  } else if (a.columns() / kMostSpare / mean_length <= count_of(rows)) {
    how = Columns::kMapped;
    const NDArray map = NDArray::empty({a.columns()}, kInt64);
    std::fill_n(map.data<int64_t>(), map.size(), -1);
    const auto* chosen = std::get<NDArray>(columns).data<int64_t>();
    for (int64_t i = 0; i < width; ++i) map.data<int64_t>()[chosen[i]] = i;
    loops.read("map", moved(map, a.device()));
  }
  return made("submatrix", a, count_of(rows), width, loops, write_submatrix, how);
}

bool increases(const Selector& selector) {
  if (const auto* range = std::get_if<Positions>(&selector)) return range->step > 0;
  const auto* first = std::get<NDArray>(selector).data<int64_t>();
  const auto* end = first + count_of(selector);
  return std::adjacent_find(first, end, std::greater_equal<>()) == end;
}

}  // namespace

SparseMatrix submatrix(const SparseMatrix& a, const Selector& rows, const Selector& columns) {
  const Selector own_rows = checked(rows, a.rows(), "rows");
  const Selector own_columns = checked(columns, a.columns(), "columns");
  if (increases(own_columns)) return in_order(a, own_rows, own_columns);
  // The distinct columns come first, and are then taken in any order as rows of the transpose.
  Listed places = listed(own_columns);
  Listed distinct = places;
  std::sort(distinct.begin(), distinct.end());
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  for (int64_t& place : places)
    place = std::lower_bound(distinct.begin(), distinct.end(), place) - distinct.begin();
  const SparseMatrix turned = in_order(a, own_rows, array_of(distinct)).transposed();
  return in_order(turned, array_of(places), Positions{0, turned.columns()}).transposed();
}

NDArray elements_at(const SparseMatrix& a, const Selector& rows, const Selector& columns) {
  if (count_of(rows) != count_of(columns)) {
    throw ValueError("there are ", count_of(rows), " subscripts of rows, but ", count_of(columns),
                     " of columns");
  }
  Loops loops = reading(a);
  add_selector(loops, "rows", checked(rows, a.rows(), "rows"), a.device());
  add_selector(loops, "columns", checked(columns, a.columns(), "columns"), a.device());
  NDArray result = NDArray::empty({count_of(rows)}, a.dtype(), a.device());
  loops.write("result", result).run(unchecked_target(a.target()), "elements", write_elements);
  return result;
}

SparseMatrix band(const SparseMatrix& a, int64_t lowest, int64_t highest, bool outside) {
  Loops loops = reading(a);
  loops.size("lowest", std::clamp(lowest, -a.rows(), a.columns()));
  loops.size("highest", std::clamp(highest, -a.rows(), a.columns()));
  return made("band", a, a.rows(), a.columns(), loops, write_band, outside);
}

SparseMatrix concatenate(const std::vector<SparseMatrix>& parts, int axis) {
  if (parts.empty()) throw ValueError("concatenate: there is no matrix");
  if (axis != 0 && axis != 1) throw ValueError("concatenate: axis is ", axis, " (valid: 0, 1)");
  const SparseMatrix& first = parts[0];
  const auto length = [](const SparseMatrix& a, int along) {
    return along == 0 ? a.rows() : a.columns();
  };
  DataType type = first.dtype();
  bool is_pattern = true;
  for (const SparseMatrix& part : parts) {
    if (length(part, 1 - axis) != length(first, 1 - axis)) {
      throw ValueError("concatenate: along axis ", axis, " all matrices need ",
                       length(first, 1 - axis), axis == 0 ? " columns" : " rows", ", but one has ",
                       length(part, 1 - axis));
    }
    if (part.device() != first.device()) {
      throw ValueError("concatenate: the matrices must be on one device, but are on ",
                       first.device().name(), " and ", part.device().name());
    }
    type = promoted(type, part.dtype());
    is_pattern &= part.is_pattern();
  }
  const auto pieces = axis == 0 ? 1 : static_cast<int64_t>(parts.size());
  std::vector<Loops> all;
  int64_t total = 0;
  for (const SparseMatrix& part : parts) {
    const auto piece = static_cast<int64_t>(all.size());
    Loops& loops = all.emplace_back(reading(part));
    loops.size("first", axis == 0 ? total : piece).size("step", pieces);
    loops.size("shift", axis == 0 ? 0 : total);
    total += length(part, axis);
  }
  NewPattern result("concatenate", unchecked_target(first.target()), first.device(),
                    axis == 0 ? total : first.rows(), axis == 0 ? first.columns() : total, pieces);
  for (const Loops& loops : all) result.count(loops, write_part);
  result.allocate({type});
  for (const Loops& loops : all) result.fill(loops, write_part);
  return first.with_entries(result.pattern(), result.values(), is_pattern);
}

}  // namespace tulle::topi
