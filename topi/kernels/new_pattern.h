// Makes a sparse result whose number of entries is not known beforehand.
//
// A kernel says once, through NewRow, which entries each row gets. NewPattern compiles it twice.
// The first run only counts. The counts are then summed to offsets, the result gets an index type
// and memory, and the second run stores each entry in its place.
#pragma once

#include "kernels/cell.h"
#include "kernels/loops.h"
#include "tulle/sparse/pattern.h"

namespace tulle::topi {

/// Takes the entries of one row, whose columns must increase.
class NewRow {
 public:
  /// Gives an entry's value for each of the result's arrays. It is called only where those are
  /// stored, so a kernel need not be passed its operands' values to count.
  using Values = std::function<std::vector<Expr>()>;

  /// Lets `body` state the entries of `row`. A kernel does so for each row, in loops of its own
  /// choice, and so can keep a workspace for each thread.
  static void write(const Frame& frame, const Expr& row,
                    const std::function<void(const NewRow&)>& body);

  void append(const Expr& column, const Values& values = {}) const;
  /// On a CPU it takes no branch on `condition`.
  void append_if(const Expr& condition, const Expr& column, const Values& values) const;

  // For entries that are quicker to count than to list, or that are found out of order.

  static bool is_counting(const Frame& frame) { return frame.has("new_counts"); }
  bool is_counting() const { return is_counting(frame_); }
  /// Stores the entry that comes `ahead` places after the next one.
  void put(const Expr& ahead, const Expr& column, const Values& values = {}) const;
  /// Passes over entries, which are stored with `put`.
  void skip(const Expr& count) const { next_.add(count); }
  /// Appends `count` entries, of which `body(i)` puts each. Counting them takes no loop.
  void append_each(const Expr& count, const std::function<void(const Expr&)>& body) const;

  // Only after the count.

  /// The entries of the row that are still to come.
  Expr remaining() const { return end_ - next_.index(); }
  /// Where the next entry goes in `values`.
  Expr position() const { return next_.now(); }
  const Tensor& values(size_t array = 0) const;
  /// The column of an entry that this thread has stored, or of any if the pattern is known.
  Expr column(const Expr& ahead) const;
  /// Whether the kernel runs for other values on a pattern that it has filled before.
  static bool is_known(const Frame& frame) { return frame.has("known_indices"); }

 private:
  NewRow(const Frame& frame, const Expr& row);

  const Frame& frame_;
  Cell next_;
  Expr end_;
};

/// The steps are `count`, `allocate` and `fill`. A kernel may run several times in a step, for
/// different rows. Copies share their arrays, all of which are on the device.
class NewPattern {
 public:
  /// `user` names the kernels and starts error messages. With more `pieces`, each row is cut into
  /// so many, and a NewRow is one of those.
  NewPattern(std::string user, const Target& target, runtime::Device device, int64_t rows,
             int64_t columns, int64_t pieces = 1);

  template <typename Body, typename... Parameters>
  void count(Loops loops, Body body, const Parameters&... parameters) const {
    loops.write("new_counts", offsets_).run(*target_, user_ + "_count", body, parameters...);
  }

  /// Makes room for the indices, and for an array of values of each type, in which an entry has the
  /// shape `block`. On a GPU it waits for the count. Throws MemoryError unless they all fit, with
  /// `spare_bytes` more for each entry.
  void allocate(const std::vector<DataType>& types, const runtime::Shape& block = {},
                int64_t spare_bytes = 0);

  template <typename Body, typename... Parameters>
  void fill(Loops loops, Body body, const Parameters&... parameters) const {
    add_arrays(loops);
    loops.run(*target_, user_, body, parameters...);
  }

  /// The same filled pattern with room for other values, which `fill` then writes alone.
  NewPattern for_other_values(DataType type) const;

  const sparse::Pattern& pattern() const { return pattern_; }
  const runtime::NDArray& values(size_t array = 0) const { return values_.at(array); }

  /// Throws MemoryError unless so many entries fit. `bound` is such as "at least ".
  void require_room(int64_t entries, int64_t bytes_each, const char* bound = "") const;

 private:
  void add_arrays(Loops& loops) const;

  std::string user_;
  const Target* target_;
  int64_t pieces_;
  /// Of the pieces. Until `allocate`, each but the first is the count of the piece before.
  runtime::NDArray offsets_;
  sparse::Pattern pattern_;
  std::vector<runtime::NDArray> values_;
  bool is_known_ = false;
};

}  // namespace tulle::topi
