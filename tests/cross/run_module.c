/* Usage: run_module MODULE FOLDER
 *
 * Calls the entry function, whose last parameter is its only output. FOLDER/N holds argument N: its
 * lengths as int64, then its elements. The exit status of a failure is the TulleStatus.
 */
#define _DEFAULT_SOURCE

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <tulle/c_api.h>
#include <unistd.h>

enum { kMaxArguments = 8, kMaxRank = 4, kOwnFailure = 100 };

static void check(int status) {
  if (status == TULLE_OK) return;
  fprintf(stderr, "%s\n", tulle_last_error());
  exit(status);
}

static void require(int condition, const char* what) {
  if (condition) return;
  fprintf(stderr, "run_module: cannot %s\n", what);
  exit(kOwnFailure);
}

static size_t bytes_of(const DLTensor* tensor) {
  size_t bytes = tensor->dtype.bits / 8;
  for (int axis = 0; axis < tensor->ndim; ++axis) bytes *= (size_t)tensor->shape[axis];
  return bytes;
}

/* The array ends at a page that cannot be touched, so a vector that reaches past it crashes. */
static void allocate(DLTensor* tensor) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  const size_t bytes = bytes_of(tensor);
  const size_t usable = (bytes + page - 1) / page * page;
  char* base =
      mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(base != MAP_FAILED && mprotect(base + usable, page, PROT_NONE) == 0, "allocate");
  tensor->data = memset(base + usable - bytes, 0xff, bytes);
}

static FILE* open_argument(const char* folder, int position, const char* mode) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%d", folder, position);
  FILE* file = fopen(path, mode);
  require(file != NULL, "open an argument's file");
  return file;
}

static void read_argument(const char* folder, int position, DLTensor* tensor) {
  FILE* file = open_argument(folder, position, "rb");
  const size_t rank = (size_t)tensor->ndim;
  require(fread(tensor->shape, sizeof(int64_t), rank, file) == rank, "read a shape");
  allocate(tensor);
  require(fread(tensor->data, 1, bytes_of(tensor), file) == bytes_of(tensor), "read an array");
  fclose(file);
}

static void write_argument(const char* folder, int position, const DLTensor* tensor) {
  FILE* file = open_argument(folder, position, "wb");
  fwrite(tensor->shape, sizeof(int64_t), (size_t)tensor->ndim, file);
  fwrite(tensor->data, 1, bytes_of(tensor), file);
  require(!ferror(file) && fclose(file) == 0, "write the output");
}

int main(int argc, char** argv) {
  require(argc == 3, "run without MODULE and FOLDER");
  TulleModule* module;
  TulleFunction* function;
  const char* name;
  int count;
  check(tulle_module_load(argv[1], &module));
  check(tulle_module_function_name(module, 0, &name));
  check(tulle_module_get_function(module, name, &function));
  tulle_module_free(module);
  check(tulle_function_parameter_count(function, &count));
  require(count <= kMaxArguments, "pass so many arguments");

  DLTensor args[kMaxArguments];
  int64_t shapes[kMaxArguments][kMaxRank];
  const int last = count - 1;
  for (int i = 0; i < count; ++i) {
    const TulleParameter* parameter;
    check(tulle_function_parameter(function, i, &parameter));
    require(parameter->ndim <= kMaxRank, "pass so many axes");
    args[i] = (DLTensor){.device = {kDLCPU, 0},
                         .ndim = parameter->ndim,
                         .dtype = parameter->dtype,
                         .shape = shapes[i]};
    if (i < last) read_argument(argv[2], i, &args[i]);
  }
  check(tulle_function_output_shape(function, args, last, 0, shapes[last], kMaxRank));
  allocate(&args[last]);
  check(tulle_function_call(function, args, count, NULL));
  write_argument(argv[2], last, &args[last]);
  tulle_function_free(function);
  return 0;
}
