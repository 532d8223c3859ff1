/* Usage: classifier_c MODULE TOKEN...
 * Runs the model of export_classifier.py from C on the numbers of some tokens, and prints the
 * number of the likeliest label.
 */
#include <stdio.h>
#include <stdlib.h>
#include <tulle/c_api.h>

static void check(int status) {
  if (status == TULLE_OK) return;
  fprintf(stderr, "error %d: %s\n", status, tulle_last_error());
  exit(1);
}

/* A matrix of one row, with memory of its own. */
static DLTensor row(uint8_t code, uint8_t bits, int64_t* shape) {
  void* data = calloc((size_t)shape[1], bits / 8);
  if (data == NULL) abort();
  return (DLTensor){
      .data = data, .device = {kDLCPU, 0}, .ndim = 2, .dtype = {code, bits, 1}, .shape = shape};
}

int main(int argc, char** argv) {
  if (argc < 3) {
    fprintf(stderr, "usage: %s MODULE TOKEN...\n", argv[0]);
    return 2;
  }
  TulleModule* module;
  TulleFunction* model;
  check(tulle_module_load(argv[1], &module));
  check(tulle_module_get_function(module, "model", &model));
  tulle_module_free(module);

  int64_t tokens_shape[2] = {1, argc - 2};
  DLTensor args[2] = {row(kDLInt, 64, tokens_shape)};
  int64_t* tokens = args[0].data;
  for (int i = 2; i < argc; ++i) tokens[i - 2] = strtoll(argv[i], NULL, 10);

  /* The module knows how many labels there are. */
  int64_t logits_shape[2];
  check(tulle_function_output_shape(model, args, 1, 0, logits_shape, 2));
  args[1] = row(kDLFloat, 32, logits_shape);
  check(tulle_function_call(model, args, 2, NULL));
  tulle_function_free(model);

  float* logits = args[1].data;
  int best = 0;
  for (int i = 1; i < logits_shape[1]; ++i) best = logits[i] > logits[best] ? i : best;
  printf("%d\n", best);
  free(logits);
  free(tokens);
  return 0;
}
