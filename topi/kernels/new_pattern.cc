#include "kernels/new_pattern.h"

#include "kernels/arrays.h"
#include "kernels/prefix.h"
#include "tulle/base/error.h"

namespace tulle::topi {
namespace {

using runtime::NDArray;

// Fewer bytes are not worth asking about.
constexpr int64_t kManyBytes = int64_t{1} << 26;

std::string values_name(size_t array) { return "new_values" + std::to_string(array); }

void write_offsets(const Frame& frame) {
  using List = std::vector<Expr>;
  const Tensor& offsets = frame["offsets"];
  const Prefix prefix{
      offsets.shape(), 0, [&](const List& at) { return List{select(at[0] > 0, offsets(at), 0)}; },
      [](const List& a, const List& b) { return List{a[0] + b[0]}; },
      [&](const List& at, const List& total) { frame.builder.store(offsets, at, total[0]); }};
  scan_lines(frame.builder, prefix, frame.target.kind);
}

void write_indptr(const Frame& frame) {
  frame.for_each(frame.length("indptr"), [&](const Expr& row) {
    frame.builder.store(frame["indptr"], {row}, frame["offsets"](row * frame.size("pieces")));
  });
}

}  // namespace

NewRow::NewRow(const Frame& frame, const Expr& row)
    : frame_(frame),
      next_(frame.builder, "next", kInt64, is_counting() ? Expr(0) : frame["new_offsets"](row)) {
  if (!is_counting()) end_ = frame.builder.let("end", to_index(frame["new_offsets"](row + 1)));
}

void NewRow::write(const Frame& frame, const Expr& row,
                   const std::function<void(const NewRow&)>& body) {
  const NewRow out(frame, row);
  body(out);
  if (out.is_counting()) frame.builder.store(frame["new_counts"], {row + 1}, out.next_.get());
}

void NewRow::append(const Expr& column, const Values& values) const {
  put(0, column, values);
  skip(1);
}

void NewRow::append_if(const Expr& condition, const Expr& column, const Values& values) const {
  if (frame_.target.is_cuda())
    return frame_.builder.when(condition, [&] { append(column, values); });
  // An entry that is not wanted is overwritten by the next.
  if (!is_counting()) frame_.builder.when(remaining() > 0, [&] { put(0, column, values); });
  skip(condition);
}

void NewRow::append_each(const Expr& count, const std::function<void(const Expr&)>& body) const {
  const Expr fixed = frame_.builder.let("count", count);
  if (!is_counting()) frame_.serial(0, fixed, body);
  skip(fixed);
}

void NewRow::put(const Expr& ahead, const Expr& column, const Values& values) const {
  if (is_counting()) return;
  const Expr at = position() + ahead;
  if (!is_known(frame_)) frame_.builder.store(frame_["new_indices"], {at}, column);
  if (!values || !frame_.has(values_name(0))) return;
  const std::vector<Expr> all = values();
  for (size_t i = 0; i < all.size(); ++i) frame_.builder.store(this->values(i), {at}, all[i]);
}

const Tensor& NewRow::values(size_t array) const { return frame_[values_name(array)]; }

Expr NewRow::column(const Expr& ahead) const {
  return to_index(frame_[is_known(frame_) ? "known_indices" : "new_indices"](position() + ahead));
}

NewPattern::NewPattern(std::string user, const Target& target, runtime::Device device, int64_t rows,
                       int64_t columns, int64_t pieces)
    : user_(std::move(user)),
      target_(&target),
      pieces_(pieces),
      offsets_(NDArray::empty({rows * pieces + 1}, kInt64, device)),
      pattern_{rows, columns, offsets_, offsets_} {}

void NewPattern::allocate(const std::vector<DataType>& types, const runtime::Shape& block,
                          int64_t spare_bytes) {
  const runtime::Device device = offsets_.device();
  Loops().write("offsets", offsets_).run(*target_, "offsets", write_offsets);
  const NDArray last = offsets_.view({1}, {1}, offsets_.size() - 1);
  const int64_t entries = *moved(last, runtime::Device::cpu()).data<int64_t>();
  const DataType index = sparse::index_type(pattern_.rows, pattern_.columns, entries);

  // On the host each array may fit where all together do not. A GPU's allocations say so
  // themselves.
  int64_t bytes = 0;
  for (const DataType type : types) bytes += type.bytes();
  for (const int64_t length : block) {
    if (__builtin_mul_overflow(bytes, length, &bytes)) bytes = INT64_MAX / 2;
  }
  if (device.is_cpu()) require_room(entries, bytes + index.bytes() + spare_bytes);

  pattern_.indptr = NDArray::empty({pattern_.rows + 1}, index, device);
  pattern_.indices = NDArray::empty({entries}, index, device);
  runtime::Shape shape = block;
  shape.insert(shape.begin(), entries);
  for (const DataType type : types) values_.push_back(NDArray::empty(shape, type, device));
  Loops()
      .read("offsets", offsets_)
      .write("indptr", pattern_.indptr)
      .size("pieces", pieces_)
      .run(*target_, "indptr", write_indptr);
  if (pieces_ == 1) offsets_ = pattern_.indptr;
}

NewPattern NewPattern::for_other_values(DataType type) const {
  NewPattern other = *this;
  other.values_ = {NDArray::empty({pattern_.entries()}, type, offsets_.device())};
  other.is_known_ = true;
  return other;
}

void NewPattern::require_room(int64_t entries, int64_t bytes_each, const char* bound) const {
  if (entries <= kManyBytes / bytes_each) return;
  try {
    // Memory that is never touched is free.
    NDArray::empty({entries, bytes_each}, DataType::unsigned_int(8), offsets_.device());
  } catch (const MemoryError&) {
    throw MemoryError(user_, ": the result has ", bound, entries, " entries of ", bytes_each,
                      " bytes, which do not fit in memory");
  }
}

void NewPattern::add_arrays(Loops& loops) const {
  loops.read("new_offsets", offsets_);
  is_known_ ? loops.read("known_indices", pattern_.indices)
            : loops.write("new_indices", pattern_.indices);
  for (size_t i = 0; i < values_.size(); ++i) loops.write(values_name(i), values_[i]);
}

}  // namespace tulle::topi
