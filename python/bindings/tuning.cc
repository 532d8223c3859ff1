// The scope behind tulle.tuning.
#include "tulle/topi/tuning.h"

#include <memory>
#include <optional>

#include "gil.h"

namespace tulle::python {
namespace {

/// Python closes it at the end of the block, whatever still refers to the object.
struct OpenScope {
  std::optional<topi::TuningScope> scope;
};

std::unique_ptr<OpenScope> open_scope(double seconds, const py::function& report) {
  // A search may be the last to hold the observer, and runs without the GIL.
  const std::shared_ptr<py::function> held(new py::function(report), [](py::function* function) {
    const AcquiredGil gil;
    delete function;
  });
  const auto observer = [held](const topi::TuningProgress& progress) {
    const AcquiredGil gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    or_wait_for_exit([&] {
      (*held)(progress.product, progress.fraction, progress.tried, progress.candidates,
              progress.speedup);
    });
  };
  auto opened = std::make_unique<OpenScope>();
  opened->scope.emplace(topi::TuningOptions{seconds, observer});
  return opened;
}

const Registration registration(Layer::kTopi, [](py::module_& core) {
  py::class_<OpenScope>(core, "TuningScope")
      .def(py::init(&open_scope))
      .def("close", [](OpenScope& self) { self.scope.reset(); });
});

}  // namespace
}  // namespace tulle::python
