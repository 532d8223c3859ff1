// The cache folder, for `tulle cache`.
#include "tulle/driver/cache.h"

#include "bindings.h"

namespace tulle::python {
namespace {

py::tuple to_tuple(const cache::Usage& usage) { return py::make_tuple(usage.files, usage.bytes); }

const Registration registration(Layer::kDriver, [](py::module_& core) {
  core.def("cache_status", [] {
    const cache::Status status = cache::status();
    return py::make_tuple(py::bytes(status.folder), py::bytes(status.problem), status.limit,
                          to_tuple(status.kernels), to_tuple(status.records));
  });
  core.def("clear_kernels", [] { return to_tuple(cache::clear(cache::Shelf::kKernels)); });
  core.def("clear_records", [] { return to_tuple(cache::clear(cache::Shelf::kRecords)); });
});

}  // namespace
}  // namespace tulle::python
