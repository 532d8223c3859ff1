/* Usage: pruned_mlp_c MODULE X Y
 * Runs the network of export_mlp.py from C, on the first sample in X, and compares it with Y.
 */
#include <stdio.h>
#include <stdlib.h>
#include <tulle/c_api.h>

static void check(int status) {
  if (status == TULLE_OK) return;
  fprintf(stderr, "error %d: %s\n", status, tulle_last_error());
  exit(1);
}

static float* read_floats(const char* path, size_t count) {
  FILE* file = fopen(path, "rb");
  float* values = malloc(count * sizeof(float));
  if (file == NULL || values == NULL || fread(values, sizeof(float), count, file) != count) {
    fprintf(stderr, "cannot read %zu floats from %s\n", count, path);
    exit(1);
  }
  fclose(file);
  return values;
}

static DLTensor matrix(float* data, int64_t* shape) {
  return (DLTensor){
      .data = data, .device = {kDLCPU, 0}, .ndim = 2, .dtype = {kDLFloat, 32, 1}, .shape = shape};
}

int main(int argc, char** argv) {
  if (argc != 4) {
    fprintf(stderr, "usage: %s MODULE X Y\n", argv[0]);
    return 2;
  }
  TulleModule* module;
  TulleFunction* mlp;
  check(tulle_module_load(argv[1], &module));
  check(tulle_module_get_function(module, "mlp", &mlp));
  tulle_module_free(module);

  /* The module knows how wide its input and its output are. */
  const TulleParameter* input;
  check(tulle_function_parameter(mlp, 0, &input));
  int64_t x_shape[2] = {1, input->shape[1]};
  int64_t y_shape[2];
  float* x = read_floats(argv[2], (size_t)x_shape[1]);
  DLTensor args[2] = {matrix(x, x_shape)};
  check(tulle_function_output_shape(mlp, args, 1, 0, y_shape, 2));

  const size_t outputs = (size_t)y_shape[1];
  float* y = malloc(outputs * sizeof(float));
  args[1] = matrix(y, y_shape);
  check(tulle_function_call(mlp, args, 2, NULL));
  tulle_function_free(mlp);

  float* expected = read_floats(argv[3], outputs);
  size_t right = 0;
  for (size_t i = 0; i < outputs; ++i) {
    right += y[i] - expected[i] < 1e-4f && expected[i] - y[i] < 1e-4f;
  }
  printf("%zu of %zu outputs match NumPy\n", right, outputs);
  free(expected);
  free(y);
  free(x);
  return right == outputs ? 0 : 1;
}
