/* Loads exported modules and calls their functions, from C99 or any language that can call C.
 *
 * A function that returns int returns a TulleStatus, where 0 means success. No exception leaves
 * one. Any number of threads may use a handle at once, until it is freed.
 */
#ifndef TULLE_C_API_H
#define TULLE_C_API_H

#include <dlpack/dlpack.h>
#include <stdint.h>

#define TULLE_C_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* Later versions may add codes. */
typedef enum TulleStatus {
  TULLE_OK = 0,
  /* A wrong shape, device, layout or number, a malformed index array, or a null pointer. */
  TULLE_ERROR_VALUE = 1,
  /* A wrong data type, or a wrong number of arguments. */
  TULLE_ERROR_TYPE = 2,
  /* A file or library that cannot be opened or read. */
  TULLE_ERROR_OS = 3,
  TULLE_ERROR_MEMORY = 4,
  /* A file that is no module, is damaged or too new, or needs what this machine lacks. */
  TULLE_ERROR_MODULE = 5,
  /* The module has no function of that name. */
  TULLE_ERROR_NOT_FOUND = 6,
  /* Anything else: a failure of the GPU or of an extern function, or a bug in Tulle. */
  TULLE_ERROR_OTHER = 7
} TulleStatus;

/* The message of this thread's latest failure, or "". Valid until the thread's next failure. */
TULLE_C_API const char* tulle_last_error(void);

/* The version of the library, such as "1.2.3". */
TULLE_C_API const char* tulle_version(void);

/* How many threads a call may use, the caller's included. It holds for the whole process. */
TULLE_C_API int tulle_set_num_threads(int count);
TULLE_C_API int tulle_get_num_threads(int* out);

typedef struct TulleModule TulleModule;
typedef struct TulleFunction TulleFunction;

/* A module is native code: load only files that you trust. On failure, *out is null. */
TULLE_C_API int tulle_module_load(const char* path, TulleModule** out);

/* Its functions stay valid. Null is ignored. */
TULLE_C_API void tulle_module_free(TulleModule* module);

TULLE_C_API int tulle_module_function_count(const TulleModule* module, int* out);

/* Function 0 is the entry function. The name lives as long as `module`. */
TULLE_C_API int tulle_module_function_name(const TulleModule* module, int index, const char** out);

/* The target string that the module was built for. It lives as long as `module`. */
TULLE_C_API int tulle_module_target(const TulleModule* module, const char** out);

/* Gives a new handle each time. On failure, *out is null. */
TULLE_C_API int tulle_module_get_function(TulleModule* module, const char* name,
                                          TulleFunction** out);

/* Null is ignored. */
TULLE_C_API void tulle_function_free(TulleFunction* function);

typedef enum TulleParameterKind {
  TULLE_PARAMETER_SCALAR = 0,
  TULLE_PARAMETER_INPUT = 1,
  TULLE_PARAMETER_OUTPUT = 2
} TulleParameterKind;

typedef struct TulleParameter {
  const char* name;
  int32_t kind; /* A TulleParameterKind. */
  DLDataType dtype;
  int32_t ndim;
  /* For each axis its length, or -1 if that depends on the arguments. */
  const int64_t* shape;
  /* For each axis its length as the definition spells it, such as "512" or "n + 1". */
  const char* const* shape_text;
} TulleParameter;

TULLE_C_API int tulle_function_parameter_count(const TulleFunction* function, int* out);

/* The description lives as long as `function`. */
TULLE_C_API int tulle_function_parameter(const TulleFunction* function, int index,
                                         const TulleParameter** out);

/* Writes the lengths that output number `output` must have; the first output is number 0.
 * `inputs` are the arguments of a call without the outputs. Only a scalar's data is read, so an
 * array's may be null. `shape` has room for `capacity` lengths.
 */
TULLE_C_API int tulle_function_output_shape(const TulleFunction* function, const DLTensor* inputs,
                                            int count, int output, int64_t* shape, int capacity);

/* Checks the arguments and runs the function. The caller allocates the outputs, whose contents are
 * unspecified after a failure. A scalar is a tensor of rank 0 in host memory, of any type whose
 * value fits the parameter. A thread allocates nothing once it has made a call of the same sizes.
 *
 * A function for cuda queues its work on `stream`, a CUstream or cudaStream_t; null is the default
 * stream. It waits only for the kernels that check index arrays. Other functions ignore `stream`.
 */
TULLE_C_API int tulle_function_call(TulleFunction* function, const DLTensor* args, int count,
                                    void* stream);

#ifdef __cplusplus
}
#endif

#endif
