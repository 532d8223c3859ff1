// Each pair of rows is spread out and compared in vectors, which leaves a bit for each element.
// The entries of the result are then counted and listed from those bits alone.
#include "structure/algebra/dense_rows.h"

#include "tulle/topi/elementwise.h"

namespace tulle::topi::algebra {
namespace {

constexpr DataType kWord = DataType::unsigned_int(32);
constexpr int kWordShift = 5;
constexpr int kWordBits = 1 << kWordShift;
// The words that are made side by side.
constexpr int kLanes = 8;
constexpr int kGroupBits = kLanes * kWordBits;
// The rows that share a workspace.
constexpr int kTaskRows = 16;
// A step of a merge takes as long as so many elements.
constexpr int kElementsPerEntry = 16;

/// A group of words is spread out by bit and then by word, so that each lane makes one word.
Expr place_of(const Expr& column) {
  return to_index((column & -kGroupBits) | (column & (kWordBits - 1)) * kLanes |
                  ((column >> kWordShift) & (kLanes - 1)));
}

void write_marks(const Frame& frame, const std::string& name, DataType type) {
  StmtBuilder& builder = frame.builder;
  const Tensor& marks = frame["marks"];
  const Expr& rows = marks.shape()[0];
  const Expr& words = marks.shape()[1];
  const auto lanes = [&](const Expr& count, const std::function<void(const Expr&)>& body) {
    builder.loop("lane", 0, count, LoopKind::kVectorized, body);
  };
  frame.for_each(ceil_div(rows, kTaskRows), [&](const Expr& task) {
    const Tensor x = builder.allocate({kWordBits * words}, type, "x");
    const Tensor y = builder.allocate({kWordBits * words}, type, "y");
    const auto clear = [&](const Expr& at) {
      builder.store(x, {at}, 0);
      builder.store(y, {at}, 0);
    };
    lanes(x.shape()[0], clear);
    frame.serial(task * kTaskRows, min((task + 1) * kTaskRows, rows), [&](const Expr& row) {
      for (const std::string operand : {"a", "b"}) {
        const Tensor& indptr = frame[operand + "_indptr"];
        builder.loop(
            "at", indptr(row), indptr(row + 1), LoopKind::kVectorized, [&](const Expr& at) {
              builder.store(operand == "a" ? x : y, {place_of(frame[operand + "_indices"](at))},
                            frame[operand + "_data"](at));
            });
      }
      frame.serial(0, words / kLanes, [&](const Expr& group) {
        const Tensor bits = builder.allocate({kLanes}, kWord, "bits");
        lanes(kLanes, [&](const Expr& lane) { builder.store(bits, {lane}, 0); });
        frame.serial(0, kWordBits, [&](const Expr& step) {
          lanes(kLanes, [&](const Expr& lane) {
            const Expr at = group * kGroupBits + (kWordBits - 1 - step) * kLanes + lane;
            const Expr holds = cast(kWord, elementwise_value(name, {x(at), y(at)}));
            builder.store(bits, {lane}, bits(lane) + bits(lane) + holds);
            clear(at);
          });
        });
        lanes(kLanes, [&](const Expr& lane) {
          builder.store(marks, {row, group * kLanes + lane}, bits(lane));
        });
      });
    });
  });
}

void write_marked(const Frame& frame) {
  constexpr DataType kPair = DataType::unsigned_int(64);
  const Tensor& marks = frame["marks"];
  const auto bit_count = [](const Expr& mask) { return to_index(math("popcount", {mask})); };
  frame.for_each(marks.shape()[0], [&](const Expr& row) {
    NewRow::write(frame, row, [&](const NewRow& out) {
      // Two words at a time, since the end of the inner loop is hard to predict.
      frame.serial(0, marks.shape()[1] / 2, [&](const Expr& pair) {
        const auto word = [&](int i) { return cast(kPair, marks(row, 2 * pair + i)); };
        const Cell rest(frame.builder, "rest", kPair, word(0) | word(1) << kWordBits);
        out.append_each(bit_count(rest.get()), [&](const Expr& i) {
          out.put(i, pair * kPair.bits + bit_count(~rest.get() & (rest.get() - 1)),
                  [] { return std::vector<Expr>{1}; });
          rest.set(rest.get() & (rest.get() - 1));
        });
      });
    });
  });
}

int64_t words_for(int64_t columns) { return (columns + kGroupBits - 1) / kGroupBits * kLanes; }

}  // namespace

bool suit_dense_rows(const SparseMatrix& a, const SparseMatrix& b) {
  const int64_t worth = (a.entries() + b.entries()) * kElementsPerEntry;
  return a.device().is_cpu() && a.rows() > 0 &&
         words_for(a.columns()) * kWordBits <= worth / a.rows();
}

NewPattern true_in_dense_rows(const std::string& name, DataType type, const SparseMatrix& a,
                              Loops operands) {
  const Target& target = unchecked_target(a.target());
  const auto marks = runtime::NDArray::empty({a.rows(), words_for(a.columns())}, kWord);
  operands.write("marks", marks).run(target, "marks", write_marks, name, type);
  NewPattern result("marked", target, a.device(), a.rows(), a.columns());
  result.count(Loops().read("marks", marks), write_marked);
  result.allocate({DataType::boolean()});
  result.fill(Loops().read("marks", marks), write_marked);
  return result;
}

}  // namespace tulle::topi::algebra
