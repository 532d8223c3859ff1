// What all formats share: finding one, its parameters, and the checks of a product's operands.
#include "tulle/topi/layouts.h"

#include <atomic>

#include "expect.h"
#include "formats/format.h"
#include "tulle/base/process.h"
#include "tulle/sparse/parts.h"

namespace tulle::topi {
namespace {

using layouts::Format;
using runtime::NDArray;

/// The element of `all` that has this name. `what` starts the error.
template <typename Named>
const Named& find_named(const std::vector<Named>& all, const std::string& name,
                        const std::string& what) {
  std::string valid;
  for (const Named& candidate : all) {
    if (name == candidate.name) return candidate;
    valid += concat(valid.empty() ? "" : ", ", candidate.name);
  }
  throw ValueError(what, " '", name, "' (valid: ", valid.empty() ? "none" : valid, ")");
}

const Format& format_of(const Layout& layout) {
  const auto& formats = made_once([] {
    return std::vector{layouts::csr(),    layouts::bsr(),    layouts::segments(), layouts::panels(),
                       layouts::sliced(), layouts::sorted(), layouts::binned()};
  });
  return find_named(formats, layout.format, "there is no format");
}

template <typename Element, typename Index>
void gather(const NDArray& data, const NDArray& sources, const NDArray& values) {
  const auto* from = data.data<const Element>();
  const auto* at = sources.data<const Index>();
  auto* to = values.data<Element>();
  // Choosing an address needs no branch, which padding would defeat.
  static constexpr Element kPadding = 0;
  const int64_t length = data.size();
  std::atomic<int64_t> beyond{-1};
  sparse::in_parts(values.size(), [=, &beyond](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (at[i] >= length) return beyond.store(at[i]);
      to[i] = *(at[i] < 0 ? &kPadding : from + at[i]);
    }
  });
  if (beyond >= 0) {
    throw ValueError("data has ", length, " values, but the inspected pattern has at least ",
                     beyond + 1, " entries");
  }
}

template <typename Element>
void gather(const NDArray& data, const NDArray& sources, const NDArray& values) {
  sources.dtype().bits == 32 ? gather<Element, int32_t>(data, sources, values)
                             : gather<Element, int64_t>(data, sources, values);
}

}  // namespace

Inspection inspect(const sparse::Pattern& pattern, const Layout& layout) {
  const Format& format = format_of(layout);
  Layout complete = layout;
  for (const auto& [name, value] : layout.parameters) {
    const layouts::ParameterRange& range = find_named(
        format.parameters, name, concat("the format ", format.name, " has no parameter"));
    if (value < range.least || value > range.most) {
      throw ValueError("the parameter ", name, " of the format ", format.name, " is ", value,
                       " (valid: ", range.least, "..", range.most, ")");
    }
  }
  for (const layouts::ParameterRange& range : format.parameters)
    complete.parameters.emplace(range.name, range.fallback);
  return format.inspect(pattern, complete);
}

NDArray arrange_values(const Inspection& inspection, const NDArray& data) {
  if (data.rank() != 1 || !data.is_compact() || data.device() != runtime::Device::cpu())
    throw ValueError("data must be a compact array of rank 1 on the CPU");
  if (!inspection.sources) return data;
  const NDArray& sources = *inspection.sources;
  NDArray values = NDArray::empty(sources.shape(), data.dtype());
  switch (data.dtype().bytes()) {
    case 1: gather<uint8_t>(data, sources, values); break;
    case 2: gather<uint16_t>(data, sources, values); break;
    case 4: gather<uint32_t>(data, sources, values); break;
    default: gather<uint64_t>(data, sources, values);
  }
  return values;
}

LaidOutMatrix declare(const Inspection& inspection, DataType dtype, const Expr& rows,
                      const Expr& columns) {
  LaidOutMatrix matrix{inspection.layout, to_index(rows), to_index(columns)};
  format_of(inspection.layout).declare(inspection, dtype, matrix);
  return matrix;
}

Tensor product(const LaidOutMatrix& matrix, const Tensor& dense, bool transposed,
               const Target& target, const Choices& choices) {
  if (transposed || dense.rank() != 1) expect_rank("product", "the dense operand", dense, 2);
  expect_equal("product", "the number of the matrix's columns", matrix.columns,
               "the matching length of the dense operand", dense.shape()[transposed ? 1 : 0]);
  return format_of(matrix.layout).product({matrix, dense, transposed, target, choices});
}

}  // namespace tulle::topi
