// A CPU collects a batch of matches first, mostly without a branch on the coordinates, and in the
// way that suits the lengths of these very fibers. The body then runs over the batch.
#include "kernels/fibers.h"

#include "kernels/cell.h"

namespace tulle::topi {
namespace {

constexpr int kBatch = 256;
// A fiber that is so many times as long as the other is searched, and not looked up or merged.
constexpr int kLongestLookedUp = 32;
constexpr int kLongestMerged = 8;
// So many more coordinates cost less than a search.
constexpr int kSlack = 16;

class Matches {
 public:
  Matches(const Frame& frame, const std::vector<Fiber>& fibers)
      : k_(frame),
        b_(frame.builder),
        fibers_(fibers),
        capacity_(frame.target.is_cuda() ? 1 : kBatch),
        count_(b_, "matches", kInt64, 0) {
    for (const Fiber& fiber : fibers) {
      cursors_.emplace_back(b_, "cursor", kInt64, fiber.begin);
      found_.push_back(b_.allocate({capacity_}, kInt64, "found"));
    }
  }

  void run(const Tensor& table, const std::function<void(const std::vector<Expr>&)>& body) {
    const Expr is_scanned =
        b_.let("is_scanned", table.defined() ? is_within(1, kLongestLookedUp)
                             : fibers_.size() == 2 && capacity_ > 1
                                 ? is_within(0, kLongestMerged) & is_within(1, kLongestMerged)
                                 : constant(DataType::boolean(), 0));
    b_.repeat_while(have_more(), [&] {
      count_.set(0);
      if (constant_value(is_scanned) != 0 && fibers_.size() == 2)
        b_.when(is_scanned, [&] { table.defined() ? look_up(table) : merge(); });
      b_.when(!is_scanned, [&] { leapfrog(); });
      k_.serial(0, count_.now(), [&](const Expr& match) {
        std::vector<Expr> positions;
        positions.reserve(found_.size());
        for (const Tensor& each : found_) positions.push_back(b_.let("at", to_index(each(match))));
        body(positions);
      });
    });
  }

 private:
  Expr size(size_t which) const { return fibers_[which].end - fibers_[which].begin; }
  Expr is_within(size_t which, int times) const {
    return size(which) <= times * size(1 - which) + kSlack;
  }

  Expr have_more() const {
    Expr all = cursors_[0].index() < fibers_[0].end;
    for (size_t i = 1; i < fibers_.size(); ++i) all = all & (cursors_[i].index() < fibers_[i].end);
    return all;
  }

  Expr coordinate(size_t which) const {
    return b_.let("coordinate", to_index(fibers_[which].indices(cursors_[which].index())));
  }

  /// The next overwrites it unless it is a match.
  void note(const std::vector<Expr>& positions, const Expr& is_match) const {
    const Expr slot = count_.now();
    for (size_t i = 0; i < positions.size(); ++i) b_.store(found_[i], {slot}, positions[i]);
    count_.add(is_match);
  }

  void look_up(const Tensor& table) const {
    const Expr first = cursors_[1].now();
    const Expr end = b_.let("end", min(first + capacity_, fibers_[1].end));
    k_.serial(first, end, [&](const Expr& at) {
      const Expr other = b_.let("other", to_index(table(to_index(fibers_[1].indices(at)))));
      constexpr DataType kUnsigned = DataType::unsigned_int(64);
      note({other, at}, cast(kUnsigned, other - fibers_[0].begin) < cast(kUnsigned, size(0)));
    });
    cursors_[1].set(end);
  }

  void merge() const {
    b_.repeat_while(have_more() & (count_.get() < capacity_), [&] {
      const Expr x = coordinate(0);
      const Expr y = coordinate(1);
      note({cursors_[0].get(), cursors_[1].get()}, x == y);
      cursors_[0].add(x <= y);
      cursors_[1].add(y <= x);
    });
  }

  /// Each fiber leaps to the greatest coordinate that any has reached.
  void leapfrog() const {
    b_.repeat_while(have_more() & (count_.get() < capacity_), [&] {
      std::vector<Expr> own;
      std::vector<Expr> positions;
      for (size_t i = 0; i < fibers_.size(); ++i) {
        own.push_back(coordinate(i));
        positions.push_back(cursors_[i].now());
      }
      Expr least = own[0];
      Expr greatest = own[0];
      for (const Expr& each : own)
        std::tie(least, greatest) = std::pair(min(least, each), max(greatest, each));
      const Expr is_match = b_.let("is_match", least == greatest);
      note(positions, is_match);
      for (size_t i = 0; i < fibers_.size(); ++i) {
        cursors_[i].add(is_match);
        b_.when(own[i] < greatest, [&] {
          cursors_[i].set(
              first_from(b_, {fibers_[i].indices, positions[i] + 1, fibers_[i].end}, greatest));
        });
      }
    });
  }

  const Frame& k_;
  StmtBuilder& b_;
  const std::vector<Fiber>& fibers_;
  int capacity_;
  Cell count_;
  std::vector<Cell> cursors_;
  std::vector<Tensor> found_;
};

}  // namespace

Expr first_from(StmtBuilder& builder, const Fiber& fiber, const Expr& coordinate) {
  const auto is_before = [&](const Expr& at) { return to_index(fiber.indices(at)) < coordinate; };
  const Cell first(builder, "first", kInt64, fiber.begin);
  const Cell length(builder, "length", kInt64, fiber.end - fiber.begin);
  builder.repeat_while(length.get() > 1, [&] {
    const Expr half = builder.let("half", length.get() >> 1);
    first.add(half & -cast(kInt64, is_before(first.index() + to_index(half) - 1)));
    length.add(-half);
  });
  first.add(length.get() == 1 && is_before(first.index()));
  return first.now();
}

Tensor new_table(const Frame& frame, const Tensor& indices, const Expr& length) {
  Tensor table = frame.builder.allocate({length}, indices.dtype(), "table");
  frame.builder.loop("at", 0, length, LoopKind::kVectorized,
                     [&](const Expr& at) { frame.builder.store(table, {at}, -1); });
  return table;
}

void note_in(const Frame& frame, const Tensor& table, const Fiber& fiber) {
  frame.serial(fiber.begin, fiber.end, [&](const Expr& at) {
    frame.builder.store(table, {to_index(fiber.indices(at))}, at);
  });
}

void for_each_common(const Frame& frame, const std::vector<Fiber>& fibers, const Tensor& table,
                     const std::function<void(const std::vector<Expr>&)>& body) {
  if (fibers.size() > 1) return Matches(frame, fibers).run(table, body);
  frame.serial(fibers[0].begin, fibers[0].end, [&](const Expr& at) { body({at}); });
}

}  // namespace tulle::topi
