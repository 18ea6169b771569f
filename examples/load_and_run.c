/* Runs an engine with one input from C, and prints its first output, which must be float32.
 *
 *   cc load_and_run.c $(pkg-config --cflags --libs tare-runtime) -o load_and_run
 *   ./load_and_run ENGINE.tare < INPUT.raw
 */
#include <stdio.h>
#include <stdlib.h>
#include <tare/c_api.h>

static void stop(const char* message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void check(tare_status status) {
  if (status != TARE_OK) stop(tare_last_error());
}

int main(int count, char** words) {
  if (count != 2) stop("usage: load_and_run ENGINE.tare < INPUT.raw");
  tare_engine* engine = NULL;
  tare_context* context = NULL;
  check(tare_engine_load(words[1], 0, TARE_LOAD_EXCLUSIVE, &engine));
  check(tare_context_create(engine, NULL, 0, 0, &context));

  const tare_port* input = tare_engine_input(engine, 0);
  const tare_port* output = tare_engine_output(engine, 0);
  if (input == NULL || output->type != TARE_FLOAT32) stop("this engine is not of that kind");
  void* given = malloc(input->bytes);
  float* results = (float*)malloc(output->bytes);
  if (given == NULL || results == NULL) stop("out of memory");
  if (fread(given, input->bytes, 1, stdin) != 1) stop("the input is too short");

  /* Writing and reading work on any device. To spare the copies, bind memory of your own. */
  check(tare_context_write(context, input->name, given, input->bytes));
  check(tare_context_run(context));
  check(tare_context_read(context, output->name, results, output->bytes));
  for (size_t i = 0; i < output->bytes / sizeof(float); ++i) printf("%.9g\n", results[i]);

  free(results);
  free(given);
  tare_context_free(context);
  tare_engine_free(engine);
  return 0;
}
