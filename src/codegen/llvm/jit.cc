#include "codegen/llvm/jit.h"

#include <gnu/lib-names.h>
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/EPCDynamicLibrarySearchGenerator.h>
#include <llvm/ExecutionEngine/Orc/ExecutorProcessControl.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>

#include "tulle/base/error.h"
#include "tulle/base/process.h"

namespace tulle::codegen {
namespace {

namespace orc = llvm::orc;

/// A session of its own for each module: modules share no lock, no thread and no lifetime.
class Session {
 public:
  Session()
      : session_(take(orc::SelfExecutorProcessControl::Create(
            nullptr, std::make_unique<orc::InPlaceTaskDispatcher>()))),
        linker_(session_),
        library_(session_.createBareJITDylib("kernels")) {
    // The default reporter prints to stderr.
    session_.setErrorReporter(
        [this](llvm::Error error) { reported_ += llvm::toString(std::move(error)) + "; "; });
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { llvm::consumeError(session_.endSession()); }

  void add(const std::string& object) {
    // Searching libm and what it depends on finds memcpy too, and nothing of the host program's.
    library_.addGenerator(take(orc::EPCDynamicLibrarySearchGenerator::Load(session_, LIBM_SO)));
    check(linker_.add(library_, llvm::MemoryBuffer::getMemBufferCopy(object)));
  }

  runtime::CpuKernel find(const std::string& symbol) {
    return take(session_.lookup({&library_}, symbol)).getAddress().toPtr<runtime::CpuKernel>();
  }

 private:
  void check(llvm::Error error) const {
    if (error) {
      throw OSError("cannot load compiled code: ", reported_, llvm::toString(std::move(error)));
    }
  }

  template <typename T>
  T take(llvm::Expected<T> result) const {
    check(result.takeError());
    return std::move(*result);
  }

  std::string reported_;
  orc::ExecutionSession session_;
  orc::ObjectLinkingLayer linker_;
  orc::JITDylib& library_;
};

}  // namespace

LoadedCode load_object(const std::string& object, const std::vector<std::string>& symbols) {
  const std::shared_ptr<Session> session(new Session, [](const Session* ended) {
    const ProcessGuard guard;
    delete ended;
  });
  session->add(object);
  LoadedCode code{{}, session};
  for (const std::string& symbol : symbols) code.kernels.push_back(session->find(symbol));
  return code;
}

}  // namespace tulle::codegen
