// The files of the cache. There are no locks: a file is renamed into place and never changed, and a
// reader that has opened it keeps it.
#include "tulle/driver/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <ctime>
#include <memory>
#include <random>
#include <vector>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "driver/cache_folder.h"

namespace tulle::cache {
namespace {

using driver::IfMissing;
using runtime::File;

constexpr std::string_view kDigits = "0123456789abcdef";
constexpr size_t kKeyDigits = 32;
constexpr int64_t kLargestRecord = 1 << 16;
/// A draft that is older has lost its writer.
constexpr time_t kDraftSeconds = 600;

const char* folder_of(Shelf shelf) { return shelf == Shelf::kKernels ? "kernels" : "tuning"; }
std::string suffix_of(Shelf shelf) { return shelf == Shelf::kKernels ? ".kernel" : ".record"; }

int64_t largest_file(Shelf shelf) {
  return shelf == Shelf::kKernels ? driver::cache_limit() : kLargestRecord;
}

struct Entry {
  std::string name;
  int64_t bytes;
  std::pair<time_t, int64_t> last_used;
};

/// Gives `visit` each name that is a key and `suffix`, until it returns false. No other is Tulle's.
template <typename Visit>
void for_each_name(const File& folder, const std::string& suffix, const Visit& visit) {
  const int descriptor = openat(folder.descriptor(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(fdopendir(descriptor), closedir);
  if (!stream) {
    close(descriptor);
    return;
  }
  while (const dirent* item = readdir(stream.get())) {
    const std::string_view name = item->d_name;
    if (name.find_first_not_of(kDigits) != kKeyDigits || name.substr(kKeyDigits) != suffix)
      continue;
    if (!visit(item->d_name)) return;
  }
}

std::vector<Entry> list(const File& folder, const std::string& suffix) {
  std::vector<Entry> entries;
  for_each_name(folder, suffix, [&](const char* name) {
    struct stat file{};
    if (fstatat(folder.descriptor(), name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISREG(file.st_mode)) {
      entries.push_back({name, file.st_size, {file.st_mtim.tv_sec, file.st_mtim.tv_nsec}});
    }
    return true;
  });
  return entries;
}

Usage usage_of(const std::vector<Entry>& entries) {
  Usage usage{static_cast<int64_t>(entries.size()), 0};
  for (const Entry& entry : entries) usage.bytes += entry.bytes;
  return usage;
}

void remove_lost_drafts(const File& folder, Shelf shelf) {
  for (const Entry& draft : list(folder, suffix_of(shelf) + "-draft")) {
    if (draft.last_used.first < std::time(nullptr) - kDraftSeconds) {
      unlinkat(folder.descriptor(), draft.name.c_str(), 0);
    }
  }
}

void evict_kernels(const File& folder, int64_t limit) {
  std::vector<Entry> entries = list(folder, suffix_of(Shelf::kKernels));
  int64_t bytes = usage_of(entries).bytes;
  if (bytes <= limit) return;
  remove_lost_drafts(folder, Shelf::kKernels);
  std::sort(entries.begin(), entries.end(),
            [](const Entry& a, const Entry& b) { return a.last_used < b.last_used; });
  for (auto entry = entries.begin(); bytes > limit; ++entry) {
    unlinkat(folder.descriptor(), entry->name.c_str(), 0);
    bytes -= entry->bytes;
  }
}

/// Many file systems keep no time of access, so the time of the last change stands for it.
void mark_used(const File& file) {
  timespec times[2] = {{0, UTIME_OMIT}, {}};
  clock_gettime(CLOCK_REALTIME, &times[1]);
  // Only the owner may give an exact time.
  if (futimens(file.descriptor(), times) != 0) futimens(file.descriptor(), nullptr);
}

/// Nothing is synced: the checksum of a file shows what a crash did to it.
void put(const File& folder, Shelf shelf, const Key& key, std::string_view bytes) {
  std::random_device random;
  const std::string draft =
      Key::of(concat(random(), " ", random(), " ", getpid())).text() + suffix_of(shelf) + "-draft";
  const std::string name = key.text() + suffix_of(shelf);
  const int at = folder.descriptor();
  struct stat old{};
  const mode_t mode = fstatat(at, name.c_str(), &old, 0) == 0 ? old.st_mode & 0644 : 0644;
  const File file(openat(at, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode),
                  "write");
  try {
    file.write(bytes);
    mark_used(file);
    if (renameat(at, draft.c_str(), at, name.c_str()) != 0) runtime::fail_to("rename");
  } catch (const OSError&) {
    unlinkat(at, draft.c_str(), 0);
    throw;
  }
}

/// A file holds code, and anyone may have made a folder such as /tmp/tulle.
bool is_trusted(const struct stat& file) {
  return (file.st_uid == geteuid() || file.st_uid == 0) &&
         (file.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/// Going past this limit would raise a signal that ends the process.
bool fits_file_size_limit(size_t bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur;
}

/// Whether a shelf has yet to be made, which is no problem.
bool is_absent(Shelf shelf) {
  const std::string folder = driver::cache_folder();
  if (folder.empty()) return false;
  return access(concat(folder, "/", folder_of(shelf)).c_str(), F_OK) != 0 && errno == ENOENT;
}

}  // namespace

Key Key::of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

std::string Key::text() const {
  std::string digits;
  for (const uint64_t half : {high, low}) {
    for (int shift = 60; shift >= 0; shift -= 4) digits += kDigits[(half >> shift) & 15];
  }
  return digits;
}

bool may_hold(Shelf shelf) {
  if (is_absent(shelf)) return false;
  try {
    bool found = false;
    for_each_name(driver::open_in_cache(folder_of(shelf), IfMissing::kFail), suffix_of(shelf),
                  [&](const char*) {
                    found = true;
                    return false;
                  });
    return found;
  } catch (const OSError&) {
    return false;
  }
}

std::optional<std::string> read(Shelf shelf, const Key& key) {
  if (is_absent(shelf)) return std::nullopt;
  try {
    const File folder = driver::open_in_cache(folder_of(shelf), IfMissing::kFail);
    // Opening a named pipe would otherwise wait for a writer.
    const int descriptor = openat(folder.descriptor(), (key.text() + suffix_of(shelf)).c_str(),
                                  O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (descriptor < 0) return std::nullopt;
    const File file(descriptor, "read");
    struct stat status{};
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_size > largest_file(shelf) || !is_trusted(status)) {
      return std::nullopt;
    }
    std::string bytes(status.st_size, '\0');
    if (!file.read(0, bytes.data(), bytes.size())) return std::nullopt;
    if (shelf == Shelf::kKernels) mark_used(file);
    return bytes;
  } catch (const OSError&) {
    return std::nullopt;
  }
}

bool write(Shelf shelf, const Key& key, std::string_view bytes) {
  try {
    const File folder = driver::open_in_cache(folder_of(shelf), IfMissing::kCreate);
    const int64_t limit = largest_file(shelf);
    const bool fits =
        static_cast<int64_t>(bytes.size()) <= limit && fits_file_size_limit(bytes.size());
    if (fits) put(folder, shelf, key, bytes);
    if (shelf == Shelf::kKernels) evict_kernels(folder, limit);
    return fits;
  } catch (const OSError&) {
    return false;
  }
}

Status status() {
  Status result;
  result.folder = driver::cache_folder();
  result.limit = driver::cache_limit();
  for (const Shelf shelf : {Shelf::kKernels, Shelf::kRecords}) {
    try {
      if (is_absent(shelf)) {
        // The shelf would be made in the cache folder, if that is there.
        if (access(result.folder.c_str(), F_OK) != 0) continue;
        const File root = driver::open_in_cache(".", IfMissing::kFail);
        if (faccessat(root.descriptor(), ".", W_OK, 0) != 0) runtime::fail_to("write to it");
        continue;
      }
      const File folder = driver::open_in_cache(folder_of(shelf), IfMissing::kFail);
      (shelf == Shelf::kKernels ? result.kernels : result.records) =
          usage_of(list(folder, suffix_of(shelf)));
      if (faccessat(folder.descriptor(), ".", W_OK, 0) != 0) runtime::fail_to("write to it");
    } catch (const OSError& error) {
      result.problem = error.what();
    }
  }
  return result;
}

Usage clear(Shelf shelf) {
  if (is_absent(shelf)) return {};
  const File folder = driver::open_in_cache(folder_of(shelf), IfMissing::kFail);
  remove_lost_drafts(folder, shelf);
  const std::vector<Entry> entries = list(folder, suffix_of(shelf));
  for (const Entry& entry : entries) {
    if (unlinkat(folder.descriptor(), entry.name.c_str(), 0) != 0 && errno != ENOENT) {
      runtime::fail_to(
          concat("delete '", driver::cache_folder(), "/", folder_of(shelf), "/", entry.name, "'"));
    }
  }
  return usage_of(entries);
}

}  // namespace tulle::cache
