#include "driver/kernel_cache.h"

#include "codegen/cuda/compile.h"
#include "codegen/llvm/compile.h"
#include "driver/build_id.h"
#include "driver/cache_folder.h"
#include "runtime/cuda/library.h"
#include "runtime/module/byte_stream.h"
#include "runtime/module/description.h"
#include "tulle/runtime/stats.h"

namespace tulle {

std::string features_of(const Target& target) {
  // Unpacking makes a new field of Target a compile error here.
  const auto& [kind, text, libs, checked, triple, cpu, features, arch, shared_bytes, vector_bytes,
               vector_registers, l1_bytes, l2_bytes] = target;
  std::string result = target.is_cuda() ? "cuda" : "llvm";
  for (const std::string& library : libs) result += "," + library;
  for (const std::string& word : {triple, cpu, features}) result += " " + word;
  for (const int64_t number : {int64_t{arch}, shared_bytes, int64_t{vector_bytes},
                               int64_t{vector_registers}, l1_bytes, l2_bytes}) {
    result += " " + std::to_string(number);
  }
  return result;
}

namespace driver {
namespace {

constexpr std::string_view kMagic = "TULLEKRN";
constexpr uint32_t kEntryVersion = 1;

/// Empty if it is unknown.
std::string nvrtc_build() {
#if TULLE_USE_CUDA
  using runtime::cuda::Library;
  const Library& nvrtc = Library::get(Library::Kind::kNvrtc);
  void* const get_version = nvrtc.find("nvrtcVersion");
  if (get_version == nullptr) return "";
  int major = 0;
  int minor = 0;
  if (reinterpret_cast<int (*)(int*, int*)>(get_version)(&major, &minor) != 0) return "";
  // The version leaves out the patch level, and a stand-in may leave it to the real library.
  const std::string compiler = build_id_at(nvrtc.find("nvrtcCompileProgram"));
  if (!compiler.empty()) return concat(major, ".", minor, " ", compiler, build_id_at(get_version));
#endif
  return "";
}

/// All the code that has a say in a program. Empty if some of it is unknown.
std::string compiler_build(const Target& target) {
  std::vector<std::string> parts = {
      build_id_at(reinterpret_cast<const void*>(&compiler_build)),
      build_id_at(reinterpret_cast<const void*>(&runtime::make_module))};
  if (target.is_cuda()) parts.push_back(nvrtc_build());
  std::string all;
  for (const std::string& part : parts) {
    if (part.empty()) return "";
    all += part;
  }
  return all;
}

std::string header_for(const cache::Key& key, std::string_view contents) {
  std::string header(kMagic);
  runtime::ByteWriter writer(header);
  const cache::Key checksum = cache::Key::of(contents);
  writer.number(kEntryVersion);
  writer.number(runtime::kFormatVersion);
  for (const uint64_t half : {key.high, key.low, checksum.high, checksum.low}) writer.number(half);
  return header;
}

}  // namespace

CacheEntry::CacheEntry(const Target& target, const std::function<std::string()>& describe)
    : target_(target) {
  if (cache_limit() == 0 || !is_built_with(target.kind)) return;
  const std::string compiler = compiler_build(target);
  if (compiler.empty()) return;
  const std::string description = describe();
  if (description.empty()) return;
  std::string bytes;
  runtime::ByteWriter writer(bytes);
  writer.text(compiler);
  writer.text(features_of(target));
  writer.number(target.checked);
  writer.text(description);
  key_ = cache::Key::of(bytes);
}

std::optional<runtime::Program> CacheEntry::load([[maybe_unused]] KernelSource kernels) const {
  if (!key_) return std::nullopt;
  const std::optional<std::string> file = cache::read(cache::Shelf::kKernels, *key_);
  const size_t header_size = header_for(*key_, "").size();
  if (!file || file->size() < header_size) return std::nullopt;
  const std::string_view contents = std::string_view(*file).substr(header_size);
  if (file->compare(0, header_size, header_for(*key_, contents)) != 0) return std::nullopt;
  try {
    runtime::ByteReader reader(contents);
    [[maybe_unused]] const std::string_view source = reader.span();
    // No entry has constants, so nothing points into the file afterwards.
    runtime::Program program = runtime::read_description(reader.span(), nullptr);
    program.target = target_.text;
#if TULLE_USE_CUDA
    if (program.cuda) codegen::set_cuda_source(program, *program.cuda, std::string(source));
#endif
#if TULLE_USE_LLVM
    if (!program.cuda) codegen::link_with_llvm(program, target_, std::move(kernels));
#endif
    runtime::count(runtime::Counter::kCacheHits);
    return program;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void CacheEntry::store(const runtime::Program& program) const {
  if (!key_) return;
  std::string description;
  try {
    runtime::write_description(program, description);
  } catch (const ValueError&) {
    return;  // Its plan is nested more deeply than the format allows.
  }
  std::string contents;
  runtime::ByteWriter writer(contents);
  writer.text(program.cuda ? program.source("cu") : "");
  writer.text(description);
  cache::write(cache::Shelf::kKernels, *key_, header_for(*key_, contents) + contents);
}

}  // namespace driver
}  // namespace tulle
