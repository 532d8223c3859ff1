// The native parts of tulle.reuse.
#include "tulle/runtime/reuse.h"

#include <pybind11/stl.h>

#include "gpu_streams.h"
#include "tulle/topi/tuning.h"

namespace tulle::python {
namespace {

using runtime::NDArray;
using runtime::ResultCache;

py::bytes fingerprint(const NDArray& array) {
  runtime::Fingerprint found;
  {
    const NativeWork work;
    found = runtime::fingerprint(array);
  }
  return {reinterpret_cast<const char*>(found.data()), found.size()};
}

std::optional<std::pair<std::vector<NDArray>, std::string>> find(ResultCache& cache,
                                                                 const std::string& key) {
  std::optional<ResultCache::Result> found = cache.find(key);
  if (!found) return std::nullopt;
  return std::pair(std::move(found->arrays), std::move(found->note));
}

bool keep(ResultCache& cache, const std::string& key, const std::vector<NDArray>& arrays,
          const std::string& note, double seconds) {
  return cache.keep(key, {arrays, note}, seconds);
}

const Registration registration(Layer::kTopi, [](py::module_& core) {
  const py::call_guard<NativeWork> without_gil;
  core.def("fingerprint", fingerprint);
  core.def("copy_in_parallel", runtime::copy_in_parallel, without_gil);
  core.def("is_compact", &NDArray::is_compact);
  core.def("strides", [](const NDArray& array) { return array.strides(); });
  core.def("plan_epoch", topi::plan_epoch);
  py::class_<ResultCache>(core, "ResultCache")
      .def(py::init<int64_t>())
      .def("find", find)
      .def("keep", keep, without_gil)
      .def("evict_all", &ResultCache::evict_all, without_gil)
      .def("close", &ResultCache::close, without_gil)
      .def_property_readonly("held_bytes", &ResultCache::bytes);
});

}  // namespace
}  // namespace tulle::python
