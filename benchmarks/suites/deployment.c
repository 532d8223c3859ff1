/* The measurements of deployment.py that must be made from C. Usage: deployment MODE MODULE
 *
 * It calls the function "layer" with arrays of zeros, which make a valid sparse matrix too.
 */
#define _GNU_SOURCE

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <tulle/c_api.h>
#include <unistd.h>

enum { kMaxArguments = 8, kThreads = 8, kCalls = 100000, kWarmUpCalls = 1000, kRounds = 200 };

static TulleFunction* layer;
static int count;
static pthread_barrier_t barrier;

static void check(int status) {
  if (status == TULLE_OK) return;
  fprintf(stderr, "%s\n", tulle_last_error());
  exit(1);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

static void make_arguments(DLTensor* args) {
  for (int i = 0; i < count; ++i) {
    const TulleParameter* parameter;
    check(tulle_function_parameter(layer, i, &parameter));
    size_t size = 1;
    for (int axis = 0; axis < parameter->ndim; ++axis) size *= parameter->shape[axis];
    args[i] = (DLTensor){.data = calloc(size, parameter->dtype.bits / 8),
                         .device = {kDLCPU, 0},
                         .ndim = parameter->ndim,
                         .dtype = parameter->dtype,
                         .shape = (int64_t*)parameter->shape};
  }
}

static void call(const DLTensor* args, int times) {
  while (times-- > 0) check(tulle_function_call(layer, args, count, NULL));
}

static double call_seconds(void) {
  DLTensor args[kMaxArguments];
  make_arguments(args);
  double best = 1;
  for (int round = 0; round < kRounds; ++round) {
    const double start = now();
    call(args, kWarmUpCalls);
    const double seconds = (now() - start) / kWarmUpCalls;
    if (seconds < best) best = seconds;
  }
  return best;
}

typedef struct {
  long heap;
  long resident;
} Memory;

/* Measures while all the callers wait. It allocates nothing itself. */
static Memory memory_at_pause(void) {
  pthread_barrier_wait(&barrier);
  char text[128] = "";
  long pages = 0;
  const int file = open("/proc/self/statm", O_RDONLY);
  if (read(file, text, sizeof text - 1) < 0 || sscanf(text, "%*d %ld", &pages) != 1) exit(1);
  close(file);
  const struct mallinfo2 heap = mallinfo2();
  const Memory memory = {(long)(heap.uordblks + heap.hblkhd), pages * sysconf(_SC_PAGESIZE)};
  pthread_barrier_wait(&barrier);
  return memory;
}

static void* caller(void* unused) {
  DLTensor args[kMaxArguments];
  make_arguments(args);
  const int phases[] = {kWarmUpCalls, kWarmUpCalls, kCalls / kThreads};
  for (int phase = 0; phase < 3; ++phase) {
    call(args, phases[phase]);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
  }
  return unused;
}

static void print_growth(void) {
  pthread_t threads[kThreads];
  pthread_barrier_init(&barrier, NULL, kThreads + 1);
  for (int i = 0; i < kThreads; ++i) {
    if (pthread_create(&threads[i], NULL, caller, NULL) != 0) exit(1);
  }
  memory_at_pause(); /* Pages in the measuring code. */
  const Memory before = memory_at_pause();
  const Memory after = memory_at_pause();
  for (int i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);
  printf("%ld %ld\n", after.heap - before.heap, after.resident - before.resident);
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  TulleModule* module;
  const double start = now();
  check(tulle_module_load(argv[2], &module));
  check(tulle_module_get_function(module, "layer", &layer));
  const double load_seconds = now() - start;
  check(tulle_function_parameter_count(layer, &count));
  if (count > kMaxArguments) return 2;

  if (strcmp(argv[1], "load") == 0) printf("%g\n", load_seconds);
  if (strcmp(argv[1], "call") == 0) printf("%g\n", call_seconds());
  if (strcmp(argv[1], "growth") == 0) print_growth();
  return 0;
}
