// Gustavson's method: each row is summed in an array as long as a row of b. What is left to do is
// to find the row's columns in order. A few are ranked by comparing all pairs in vectors. More are
// collected as bits, so that only their words need sorting: by rank too, or else by bits of bits.
// The unknowns of one node of a mesh, and the points along a grid, need none of that: a row of
// theirs has the columns of the row before, or those plus one.
#include "structure/spgemm/cpu_rows.h"

#include "kernels/new_pattern.h"

namespace tulle::topi::spgemm {
namespace {

constexpr DataType kMask = DataType::unsigned_int(64);
constexpr int kWordShift = 6;
constexpr int kWordBits = 1 << kWordShift;
// Ranked side by side.
constexpr int kRankLanes = 16;
// For each byte of a vector: more numbers than this are sorted sooner through a bitmap.
constexpr int kRankedPerByte = 2;
// Bits are taken from a mask this many at a time, since the end of that loop is hard to predict.
constexpr int kBitsAtOnce = 4;
// What ranking and taking bits may touch past the end of a list.
constexpr int kSlack = kRankLanes;
constexpr int kPackedTogether = 1024;

using Visit = std::function<void(const Expr&)>;

Expr bit_of(const Expr& number) {
  return constant(kMask, 1) << cast(kMask, number & (kWordBits - 1));
}
Expr word_of(const Expr& number) { return number >> kWordShift; }
Expr bit_count(const Expr& mask) { return cast(kInt64, math("popcount", {mask})); }

/// Gives d if a row has the columns of the row before plus d, where d is 0 or 1, and `allows(d,
/// column)` holds for each. Otherwise it gives -1.
Expr shift_of(const Frame& kernel, const Tensor& indptr, const Tensor& indices, const Expr& row,
              const std::function<Expr(const Expr&, const Expr&)>& allows) {
  StmtBuilder& builder = kernel.builder;
  const Cell result(builder, "shift", kInt64, -1);
  const Expr begin = builder.let("begin", to_index(indptr(row)));
  const Expr length = builder.let("length", to_index(indptr(row + 1)) - begin);
  builder.when(row > 0 && length > 0 && length == begin - to_index(indptr(row - 1)), [&] {
    const Expr step = builder.let("step", indices(begin) - indices(begin - length));
    builder.when(cast(kMask, step) <= 1, [&] {
      const Cell faults(builder, "faults", indices.dtype(), 0);
      kernel.serial(begin, begin + length, [&](const Expr& at) {
        const Expr column = builder.let("column", indices(at));
        faults.set(faults.get() | (column - indices(at - length) - step) |
                   cast(indices.dtype(), !allows(step, to_index(column))));
      });
      result.set(select(faults.get() == 0, step, -1));
    });
  });
  return result.get();
}

/// The workspace of one task, which each row leaves as it found it.
class RowWork {
 public:
  RowWork(const Frame& kernel, const Arithmetic& arithmetic)
      : b_(kernel.builder),
        k_(kernel),
        arithmetic_(arithmetic),
        is_packed_(kernel.has("b_spans")),
        columns_(kernel.size("columns")),
        word_count_(ceil_div(columns_, kWordBits)),
        length_(b_, "length", kInt64, 0) {
    const bool is_filling = !NewRow::is_counting(kernel);
    if (kernel.has("a_values"))
      sums_ = zeros("sums", columns_, kernel["a_values"].dtype(), arithmetic.zero());
    if (NewRow::is_known(kernel)) return;
    if (!is_packed_) seen_in_ = zeros("seen_in", columns_, kernel["a_indptr"].dtype());
    if (is_packed_ || is_filling) {
      masks_ = zeros("masks", word_count_, kMask);
      words_ = list("words", word_count_);
    }
    if (!is_filling) return;
    word_masks_ = zeros("word_masks", ceil_div(word_count_, kWordBits), kMask);
    sorted_words_ = list("sorted_words", word_count_);
    ranks_ = list("ranks", columns_);
    found_ = list("found", columns_);
  }

  /// Only rows after a task's first can rely on the one before.
  void count(const Expr& row, const Expr& is_later, const NewRow& out) {
    const auto allows = [&](const Expr& step, const Expr& inner) {
      return cast(step.type(), k_["b_follows"](inner)) >= step;
    };
    const Expr shift = shift_of(k_, k_["a_indptr"], k_["a_indices"], row, allows);
    b_.store(k_["shifts"], {row}, shift);
    b_.when(!is_later || shift < 0, [&] { length_.set(count_anew(row)); });
    out.skip(length_.get());
  }

  void fill(const Expr& row, const Expr& is_later, const NewRow& out) {
    const Expr length = b_.let("length", out.remaining());
    const auto copy_columns = [&](const Expr& back, const Expr& shift) {
      if (sums_.defined()) for_each_term(row, {});
      k_.serial(0, length, [&](const Expr& at) { emit(out, at, out.column(at - back) + shift); });
    };
    if (NewRow::is_known(k_)) return copy_columns(0, 0);
    const Expr shift = b_.let("shift", to_index(k_["shifts"](row)));
    const Expr repeats = b_.let("repeats", is_later && shift >= 0);
    b_.when(repeats, [&] { copy_columns(length, shift); });
    b_.when(!repeats, [&] { fill_anew(row, length, out); });
  }

 private:
  int most_ranked() const { return kRankedPerByte * k_.target.vector_bytes; }

  Expr count_anew(const Expr& row) {
    const Cell total(b_, "total", kInt64, 0);
    if (is_packed_) {
      k_.serial(0, collect_packed(row), [&](const Expr& at) {
        const Expr word = b_.let("word", to_index(words_(at)));
        total.add(bit_count(masks_(word)));
        b_.store(masks_, {word}, 0);
      });
    } else {
      for_each_term(row, [&](const Expr& column) { total.add(is_new(row, column)); });
    }
    return total.get();
  }

  void fill_anew(const Expr& row, const Expr& length, const NewRow& out) {
    if (is_packed_) {
      const Expr words = collect_packed(row);
      if (sums_.defined()) for_each_term(row, {});
      return emit_words(words, length, out);
    }
    const Cell next(b_, "next", kInt64, 0);
    for_each_term(row, [&](const Expr& column) {
      b_.store(found_, {next.index()}, column);
      next.add(is_new(row, column));
    });
    b_.when(length <= most_ranked(), [&] {
      rank(found_, length,
           [&](const Expr& place, const Expr& column) { emit(out, place, column); });
    });
    b_.when(length > most_ranked(), [&] { emit_words(collect_found(length), length, out); });
  }

  Tensor zeros(const char* name, const Expr& length, DataType type, const Expr& zero = 0) {
    Tensor array = b_.allocate({length}, type, name);
    b_.loop("at", 0, length, LoopKind::kVectorized,
            [&](const Expr& at) { b_.store(array, {at}, zero); });
    return array;
  }

  Tensor list(const char* name, const Expr& most) {
    return b_.allocate({most + kSlack}, k_["b_indices"].dtype(), name);
  }

  /// Calls `body(position, inner)` for each entry of a's row.
  void for_each_entry(const Expr& row, const std::function<void(const Expr&, const Expr&)>& body) {
    k_.serial(k_["a_indptr"](row), k_["a_indptr"](row + 1), [&](const Expr& left) {
      body(left, b_.let("inner", to_index(k_["a_indices"](left))));
    });
  }

  /// Adds each term to its sum, if there are values, and shows `visit` its column.
  void for_each_term(const Expr& row, const Visit& visit) {
    const bool sums = sums_.defined();
    for_each_entry(row, [&](const Expr& left, const Expr& inner) {
      if (!is_packed_) {
        std::vector<Tensor> arrays{k_["b_indices"]};
        if (sums) arrays.push_back(k_["b_values"]);
        k_.prefetch_rows(k_["a_indices"], left, k_["b_indptr"], arrays);
      }
      const Expr factor = sums ? b_.let("factor", k_["a_values"](left)) : Expr();
      k_.serial(k_["b_indptr"](inner), k_["b_indptr"](inner + 1), [&](const Expr& right) {
        const Expr column = b_.let("column", to_index(k_["b_indices"](right)));
        if (sums)
          b_.store(
              sums_, {column},
              arithmetic_.add(sums_(column), arithmetic_.multiply(factor, k_["b_values"](right))));
        if (visit) visit(column);
      });
    });
  }

  Expr is_new(const Expr& row, const Expr& column) {
    const Expr stamp = cast(seen_in_.dtype(), row + 1);
    Expr result = b_.let("is_new", seen_in_(column) != stamp);
    b_.store(seen_in_, {column}, stamp);
    return result;
  }

  /// Sets bits, and lists their word if it had none.
  void collect(const Cell& listed, const Expr& word, const Expr& mask) {
    const Expr before = b_.let("before", masks_(to_index(word)));
    b_.store(masks_, {to_index(word)}, before | mask);
    b_.store(words_, {listed.index()}, word);
    listed.add(before == 0);
  }

  // Each gives the number of words that it has listed.

  Expr collect_packed(const Expr& row) {
    const Cell listed(b_, "listed", kInt64, 0);
    for_each_entry(row, [&](const Expr& /*left*/, const Expr& inner) {
      const Tensor& spans = k_["b_spans"];
      k_.serial(spans(2 * inner), spans(2 * inner + 1), [&](const Expr& at) {
        collect(listed, b_.let("word", k_["b_words"](at)), k_["b_masks"](at));
      });
    });
    return b_.let("words", listed.index());
  }

  Expr collect_found(const Expr& length) {
    const Cell listed(b_, "listed", kInt64, 0);
    k_.serial(0, length, [&](const Expr& at) {
      const Expr column = b_.let("column", found_(at));
      collect(listed, word_of(column), bit_of(column));
    });
    return b_.let("words", listed.index());
  }

  /// Calls `body(place, number)` for the first `count` of some distinct numbers, with the place
  /// that each has among them.
  void rank(const Tensor& numbers, const Expr& count,
            const std::function<void(const Expr&, const Expr&)>& body) {
    const auto lanes = [&](const Visit& each) {
      b_.loop("lane", 0, kRankLanes, LoopKind::kVectorized, each);
    };
    k_.serial(0, ceil_div(count, kRankLanes), [&](const Expr& group) {
      const Tensor own = b_.allocate({kRankLanes}, numbers.dtype(), "own");
      const Tensor below = b_.allocate({kRankLanes}, numbers.dtype(), "below");
      lanes([&](const Expr& lane) {
        b_.store(own, {lane}, numbers(group * kRankLanes + lane));
        b_.store(below, {lane}, 0);
      });
      k_.serial(0, count, [&](const Expr& other) {
        lanes([&](const Expr& lane) {
          b_.store(below, {lane}, below(lane) + cast(below.dtype(), numbers(other) < own(lane)));
        });
      });
      lanes([&](const Expr& lane) { b_.store(ranks_, {group * kRankLanes + lane}, below(lane)); });
    });
    k_.serial(0, count, [&](const Expr& at) {
      body(b_.let("place", to_index(ranks_(at))), b_.let("number", numbers(at)));
    });
  }

  /// Moves the bits of a word of `bitmap` to `numbers`, in order, from `next` on.
  void take_bits(const Tensor& bitmap, const Expr& word, const Tensor& numbers, const Cell& next) {
    const Cell rest(b_, "rest", kMask, bitmap(word));
    b_.store(bitmap, {word}, 0);
    const Expr count = b_.let("count", to_index(bit_count(rest.get())));
    const Expr start = b_.let("start", next.index());
    k_.serial(0, ceil_div(count, kBitsAtOnce), [&](const Expr& group) {
      b_.loop("bit", 0, kBitsAtOnce, LoopKind::kUnrolled, [&](const Expr& bit) {
        const Expr lowest = to_index(bit_count(~rest.get() & (rest.get() - 1)));
        b_.store(numbers, {start + group * kBitsAtOnce + bit}, word * kWordBits + lowest);
        rest.set(rest.get() & (rest.get() - 1));
      });
    });
    next.add(count);
  }

  void sort_words(const Expr& words) {
    const Expr& scanned = word_masks_.shape()[0];
    const Expr are_few =
        b_.let("are_few", words <= most_ranked() || words < kRankLanes * scanned / words);
    b_.when(are_few, [&] {
      rank(words_, words,
           [&](const Expr& place, const Expr& word) { b_.store(sorted_words_, {place}, word); });
    });
    b_.when(!are_few, [&] {
      k_.serial(0, words, [&](const Expr& at) {
        const Expr word = b_.let("word", words_(at));
        const Expr above = to_index(word_of(word));
        b_.store(word_masks_, {above}, word_masks_(above) | bit_of(word));
      });
      const Cell next(b_, "next", kInt64, 0);
      k_.serial(0, scanned,
                [&](const Expr& above) { take_bits(word_masks_, above, sorted_words_, next); });
    });
  }

  void emit_words(const Expr& words, const Expr& length, const NewRow& out) {
    sort_words(words);
    const Cell next(b_, "next", kInt64, 0);
    k_.serial(0, words, [&](const Expr& at) {
      take_bits(masks_, b_.let("word", to_index(sorted_words_(at))), found_, next);
    });
    k_.serial(0, length, [&](const Expr& at) { emit(out, at, found_(at)); });
  }

  void emit(const NewRow& out, const Expr& place, const Expr& number) {
    const Expr column = b_.let("column", to_index(number));
    out.put(place, column, [&] { return std::vector{sums_(column)}; });
    if (sums_.defined()) b_.store(sums_, {column}, arithmetic_.zero());
  }

  StmtBuilder& b_;
  const Frame& k_;
  const Arithmetic& arithmetic_;
  bool is_packed_;
  Expr columns_;
  Expr word_count_;
  /// Of the last row that was counted.
  Cell length_;

  // By column: its sum, and 1 + the last row that had it.
  Tensor sums_;
  Tensor seen_in_;
  // A bit for each column of the row, and one for each word of those.
  Tensor masks_;
  Tensor word_masks_;
  // Lists.
  Tensor found_;
  Tensor words_;
  Tensor sorted_words_;
  Tensor ranks_;
};

}  // namespace

void pack_rows(const Frame& kernel) {
  StmtBuilder& builder = kernel.builder;
  const Tensor& indptr = kernel["b_indptr"];
  const Expr rows = kernel.length("b_indptr") - 1;
  const auto pack = [&](const Expr& row, const Cell& end) {
    const Cell last(builder, "last", kernel["b_words"].dtype(), -1);
    const Cell mask(builder, "mask", kMask, 0);
    builder.store(kernel["b_spans"], {2 * row}, end.get());
    kernel.serial(indptr(row), indptr(row + 1), [&](const Expr& at) {
      const Expr column = builder.let("column", kernel["b_indices"](at));
      const Expr is_new = builder.let("is_new", word_of(column) != last.get());
      end.add(is_new);
      last.set(word_of(column));
      mask.set((mask.get() & (cast(kMask, is_new) - 1)) | bit_of(column));
      builder.store(kernel["b_words"], {end.index() - 1}, last.get());
      builder.store(kernel["b_masks"], {end.index() - 1}, mask.get());
    });
    builder.store(kernel["b_spans"], {2 * row + 1}, end.get());
  };
  // A group's words start where its entries do, so they need not be counted first.
  kernel.for_each(ceil_div(rows, kPackedTogether), [&](const Expr& group) {
    const Expr first = group * kPackedTogether;
    const Cell end(builder, "end", kInt64, indptr(first));
    kernel.serial(first, min(first + kPackedTogether, rows),
                  [&](const Expr& row) { pack(row, end); });
  });
}

void find_following_rows(const Frame& kernel) {
  StmtBuilder& builder = kernel.builder;
  const auto any = [](const Expr& step, const Expr& /*column*/) { return step >= 0; };
  kernel.for_each(kernel.length("b_follows"), [&](const Expr& row) {
    const Expr shift = shift_of(kernel, kernel["b_indptr"], kernel["b_indices"], row, any);
    builder.store(kernel["b_follows"], {row}, shift == 1);
  });
}

void write_rows(const Frame& kernel, const Arithmetic& arithmetic) {
  kernel.for_each(kernel.length("cuts") - 1, [&](const Expr& task) {
    RowWork work(kernel, arithmetic);
    const Expr first = kernel.builder.let("first_row", to_index(kernel["cuts"](task)));
    kernel.serial(first, kernel["cuts"](task + 1), [&](const Expr& row) {
      NewRow::write(kernel, row, [&](const NewRow& out) {
        out.is_counting() ? work.count(row, row > first, out) : work.fill(row, row > first, out);
      });
    });
  });
}

}  // namespace tulle::topi::spgemm
