// Making a SparseMatrix, and deriving others from it.
#include "tulle/topi/matrix.h"

#include "kernels/arrays.h"
#include "matrix/contents.h"
#include "matrix/nonzeros.h"
#include "matrix/operands.h"
#include "tulle/base/error.h"
#include "tulle/runtime/operands.h"

namespace tulle::topi {
namespace {

using matrix::Contents;
using runtime::Device;
using runtime::NDArray;

DataType checked_dtype(DataType dtype) {
  if (dtype.is_index() || dtype.is_vector()) {
    throw TypeError("sparse: dtype must be a floating type, an integer type or bool, but is ",
                    dtype);
  }
  return dtype;
}

DataType dtype_for(const std::optional<NDArray>& data, std::optional<DataType> wanted = {}) {
  if (wanted) return checked_dtype(*wanted);
  return data ? data->dtype() : DataType::floating(32);
}

matrix::Placement placement_for(const std::string& target, std::optional<int> device_id,
                                Device source, bool prepare) {
  const Target& parsed = unchecked_target(target);
  const int id = device_id.value_or(source.is_cpu() ? 0 : source.id);
  return {target, {&parsed, parsed.is_cuda() ? Device::parse("cuda", id) : Device::cpu(), prepare}};
}

/// The host needs a pattern to plan with. Arrays that came from a GPU also stay there.
std::shared_ptr<const matrix::StructurePair> structures_of(const sparse::Pattern& pattern) {
  const auto on_host = [](const NDArray& x) { return matrix::read_only(moved(x, Device::cpu())); };
  auto structures = std::make_shared<matrix::StructurePair>(sparse::Pattern{
      pattern.rows, pattern.columns, on_host(pattern.indptr), on_host(pattern.indices)});
  const matrix::Structure& original = structures->side(false);
  original.keep(original.pattern().indptr, pattern.indptr);
  original.keep(original.pattern().indices, pattern.indices);
  return structures;
}

std::shared_ptr<const Contents> contents_of(const sparse::Compressed& compressed,
                                            const std::optional<NDArray>& data, Device source,
                                            const MatrixOptions& options) {
  if (data && source.is_cpu()) source = data->device();
  return std::make_shared<Contents>(
      structures_of(compressed.pattern), compressed.data, false,
      options.is_pattern || (!data && !options.dtype),
      placement_for(options.target.value_or(source.is_cpu() ? "llvm" : "cuda"), options.device_id,
                    source, options.prepare));
}

sparse::Compressed as_given(const Contents& contents) {
  const bool side = contents.given_side();
  return {contents.structure(side).pattern(), contents.data(side)};
}

void expect_values(const NDArray& data, int64_t entries) {
  if (data.rank() == 1 && data.size() == entries) return;
  throw ValueError("with_values: data must have shape (", entries,
                   ",), one value for each stored entry, but has shape ",
                   runtime::shape_text(data.shape().data(), data.rank()));
}

}  // namespace

SparseMatrix SparseMatrix::from_csr(std::optional<int64_t> rows, std::optional<int64_t> columns,
                                    const std::optional<NDArray>& data, const NDArray& indices,
                                    const NDArray& indptr, const MatrixOptions& options) {
  const sparse::Compressed compressed =
      sparse::compress_rows(rows, columns, data, indices, indptr, dtype_for(data, options.dtype));
  return {contents_of(compressed, data, indices.device(), options), false};
}

SparseMatrix SparseMatrix::from_csc(std::optional<int64_t> rows, std::optional<int64_t> columns,
                                    const std::optional<NDArray>& data, const NDArray& indices,
                                    const NDArray& indptr, const MatrixOptions& options) {
  // NOLINTNEXTLINE(readability-suspicious-call-argument): CSC is the CSR of the transpose.
  const sparse::Compressed compressed = sparse::compress_rows(
      columns, rows, data, indices, indptr, dtype_for(data, options.dtype), {"columns", "rows"});
  return {contents_of(compressed, data, indices.device(), options), true};
}

SparseMatrix SparseMatrix::from_coo(std::optional<int64_t> rows, std::optional<int64_t> columns,
                                    const std::optional<NDArray>& data, const NDArray& row,
                                    const NDArray& column, const MatrixOptions& options) {
  const sparse::Compressed compressed = sparse::compress_coordinates(
      rows, columns, data, row, column, dtype_for(data, options.dtype));
  return {contents_of(compressed, data, row.device(), options), false};
}

SparseMatrix SparseMatrix::from_dense(const NDArray& dense, const MatrixOptions& options) {
  const bool stays_on_gpu =
      !dense.device().is_cpu() && unchecked_target(options.target.value_or("cuda")).is_cuda();
  const DataType dtype = dtype_for(dense, options.dtype);
  sparse::Compressed compressed = stays_on_gpu && dense.rank() == 2 && dense.size() > 0
                                      ? matrix::nonzeros(dense)
                                      : sparse::compress_dense(dense, dtype);
  compressed.data = converted(compressed.data, dtype);
  return {contents_of(compressed, dense, dense.device(), options), false};
}

SparseMatrix SparseMatrix::with_entries(const sparse::Pattern& pattern, const NDArray& data,
                                        bool is_pattern) const {
  checked_dtype(data.dtype());
  if (pattern.indptr.size() != pattern.rows + 1 || data.size() != pattern.entries() ||
      pattern.indptr.dtype() != pattern.indices.dtype()) {
    throw ValueError("with_entries: ", pattern.rows, " rows need one more offset, and each entry ",
                     "an index of the offsets' type and a value, but there are ",
                     pattern.indptr.size(), " offsets of ", pattern.indptr.dtype(), ", ",
                     pattern.entries(), " indices of ", pattern.indices.dtype(), " and ",
                     data.size(), " values");
  }
  const sparse::Pattern& own = contents_->structure(false).pattern();
  if (pattern.indptr.data() == own.indptr.data() && pattern.indices.data() == own.indices.data() &&
      pattern.rows == own.rows && pattern.columns == own.columns && !is_pattern) {
    return {contents_->with_data(data, false), false};
  }
  return {std::make_shared<Contents>(matrix::StructurePair::recognised(
                                         contents_->shared_structures(), structures_of(pattern)),
                                     data, false, is_pattern, contents_->placement()),
          false};
}

int64_t SparseMatrix::rows() const {
  const sparse::Pattern& original = contents_->structure(false).pattern();
  return transposed_ ? original.columns : original.rows;
}

int64_t SparseMatrix::columns() const {
  const sparse::Pattern& original = contents_->structure(false).pattern();
  return transposed_ ? original.rows : original.columns;
}

int64_t SparseMatrix::entries() const { return contents_->structure(false).pattern().entries(); }
DataType SparseMatrix::dtype() const { return contents_->dtype(); }
const std::string& SparseMatrix::target() const { return contents_->placement().target; }
Device SparseMatrix::device() const { return contents_->setting().device; }
bool SparseMatrix::prepares() const { return contents_->setting().prepare; }
bool SparseMatrix::is_pattern() const { return contents_->is_pattern(); }

const sparse::Pattern& SparseMatrix::pattern() const {
  return contents_->structure(transposed_).pattern();
}

const NDArray& SparseMatrix::data() const { return contents_->data(transposed_); }

bool SparseMatrix::shares_pattern(const SparseMatrix& other) const {
  return &contents_->structures() == &other.contents_->structures() &&
         transposed_ == other.transposed_;
}

bool SparseMatrix::is_stored_by_columns() const { return transposed_ != contents_->given_side(); }

sparse::Pattern SparseMatrix::placed_pattern() const {
  const matrix::Structure& structure = contents_->structure(transposed_);
  const auto& [rows, columns, indptr, indices] = structure.pattern();
  return {rows, columns, matrix::read_only(structure.placed(indptr, device())),
          matrix::read_only(structure.placed(indices, device()))};
}

const NDArray& SparseMatrix::placed_data() const { return contents_->data(transposed_, device()); }

std::array<NDArray, 3> SparseMatrix::stored_arrays() const {
  if (is_stored_by_columns()) return transposed().stored_arrays();
  const sparse::Pattern placed = placed_pattern();
  return {placed_data(), placed.indices, placed.indptr};
}

SparseMatrix SparseMatrix::transposed() const { return {contents_, !transposed_}; }

SparseMatrix SparseMatrix::with_values(const NDArray& data) const {
  expect_values(data, entries());
  if (data.device().is_cpu() || data.device() != device())
    return adopting(sparse::convert_values(data, data.dtype()));
  const NDArray copy = NDArray::empty(data.shape(), data.dtype(), device());
  data.is_compact() ? copy.copy_from(data)
                    : matrix::copy_elements(data, copy, *contents_->setting().target);
  return adopting(copy);
}

SparseMatrix SparseMatrix::adopting(const NDArray& data) const {
  expect_values(data, entries());
  const bool is_near = data.device().is_cpu() || data.device() == device();
  if (!is_near || !runtime::is_plain(data.tensor())) return with_values(data);
  return {contents_->with_data(data, transposed_), transposed_};
}

SparseMatrix SparseMatrix::astype(DataType dtype) const {
  if (dtype == this->dtype() && !is_pattern()) return *this;
  return {contents_->with_dtype(checked_dtype(dtype)), transposed_};
}

SparseMatrix SparseMatrix::to(const std::string& target, std::optional<int> device_id) const {
  matrix::Placement placement = placement_for(target, device_id, device(), prepares());
  if (target == this->target() && placement.setting.device == device()) return *this;
  return {contents_->with_placement(std::move(placement)), transposed_};
}

NDArray SparseMatrix::diagonal() const { return sparse::diagonal(as_given(*contents_)); }

NDArray SparseMatrix::to_dense() const {
  return sparse::expand(as_given(*contents_), transposed_ != contents_->given_side());
}

DataType SparseMatrix::result_type(DataType dense) const { return contents_->result_type(dense); }

std::vector<LayoutMemory> SparseMatrix::memory() const { return contents_->memory(); }

}  // namespace tulle::topi
