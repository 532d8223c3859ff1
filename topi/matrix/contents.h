// What a SparseMatrix and its transpose share.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "matrix/structure.h"
#include "tulle/runtime/stream.h"
#include "tulle/topi/matrix.h"

namespace tulle::topi::matrix {

/// A target by the name that the user gave it.
struct Placement {
  std::string target;
  Setting setting;
};

/// Values on a pattern. `transposed` arguments pick a side of the StructurePair. Safe from any
/// thread.
class Contents {
 public:
  /// `data` is in the order of the side `transposed`, and nobody writes to it. It stays on the
  /// placement's device if it is there, and other orders and types are then made there too.
  Contents(std::shared_ptr<const StructurePair> structures, const runtime::NDArray& data,
           bool transposed, bool is_pattern, Placement placement);

  std::shared_ptr<const Contents> with_data(const runtime::NDArray& data, bool transposed) const;
  std::shared_ptr<const Contents> with_dtype(DataType dtype) const;
  std::shared_ptr<const Contents> with_placement(Placement placement) const;

  const StructurePair& structures() const { return *structures_; }
  const StructurePair::Shared& shared_structures() const { return structures_; }
  const Structure& structure(bool transposed) const { return structures_->side(transposed); }
  /// The one that plans `job`. A CPU's products of 8-bit integers get one that knows the values.
  const Structure& structure_for(bool transposed, const Job& job) const;
  /// The values in the order of one side, on the host or on the placement's device, and kept.
  const runtime::NDArray& data(bool transposed,
                               runtime::Device device = runtime::Device::cpu()) const;
  /// Which side's data came first, and so costs nothing.
  bool given_side() const { return transposed_; }
  DataType dtype() const { return data_.array.dtype(); }
  bool is_pattern() const { return is_pattern_; }
  const Placement& placement() const { return placement_; }
  const Setting& setting() const { return placement_.setting; }

  DataType result_type(DataType dense) const;
  /// The type that the values need for sums that suit `result`. Throws TypeError if that is too
  /// narrow for such a product.
  DataType value_type(DataType dense, DataType result) const;

  /// What the side `transposed` needs to plan a product.
  Structure::Request request(bool transposed, const Task& task, int64_t width) const {
    return {task, width, setting(), [this, transposed] { return data(transposed); }};
  }

  /// The plan that a product with these values would get now.
  Plan plan(bool transposed, const Task& task, int64_t width) const;
  /// For a product with these values that is about to run, and so counts as a use of them.
  const Selection& selected(bool transposed, const Task& task, int64_t width) const;

  /// The values in the order of an inspection of the side `transposed`, on the host.
  runtime::NDArray arranged(bool transposed, const Inspection& inspection, DataType dtype) const;
  /// The same, on the device, and kept.
  const runtime::NDArray& values(bool transposed, const Inspection& inspection,
                                 DataType dtype) const;

  std::vector<LayoutMemory> memory() const;

  /// What Derived has made of the values.
  Memo<std::string, SparseMatrix> derived_matrices;

 private:
  /// Values that a GPU may still be working out.
  struct Awaited {
    runtime::NDArray array;
    runtime::Arrival arrival;

    /// For the current stream.
    const runtime::NDArray& get() const {
      arrival.await();
      return array;
    }
  };

  /// `array`, which has just been made from the values, as it is kept on `device`.
  Awaited kept(const runtime::NDArray& array, runtime::Device device) const;
  Usage usage(bool transposed, const Plan& usual, int64_t width) const;

  std::shared_ptr<const StructurePair> structures_;
  Awaited data_;
  bool transposed_;
  bool is_pattern_;
  Placement placement_;

  Memo<std::pair<bool, runtime::Device>, Awaited> other_data_;
  Memo<bool, Structure> fitted_;
  Memo<std::monostate, bool> has_ones_;
  /// For each side, the widths of its refinable products so far.
  mutable std::array<std::atomic<int64_t>, 2> widths_{};
  Memo<DataType, DataType> result_types_;
  Memo<std::pair<DataType, DataType>, DataType> value_types_;
  Memo<std::tuple<const Inspection*, DataType, bool>, Awaited> values_;
  /// In another type, on the device, for all the layouts that keep CSR's order.
  Memo<std::pair<DataType, bool>, Awaited> plain_values_;
};

}  // namespace tulle::topi::matrix
