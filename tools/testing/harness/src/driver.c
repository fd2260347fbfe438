/* Runs a model in one session, so that its state lasts. The file `inputs` has the number of threads, that of
   runs, and then each run's tensors. They come, and leave for `outputs`, as 64-bit words (type, rank, extents, bytes)
   and then their data. */
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

static void *take(size_t bytes) {
  void *data = malloc(bytes + 1);
  if (!data || fread(data, 1, bytes, stdin) != bytes) exit(2);
  return data;
}

static int64_t take_word(void) { return *(int64_t *)take(8); }

static void give_word(int64_t word) { fwrite(&word, 8, 1, stdout); }

static int run(modelc_session *session) {
  const modelc_entry *entry = modelc_describe()->entries;
  modelc_tensor *inputs = calloc(entry->input_count + 1, sizeof *inputs);
  modelc_tensor *outputs = calloc(entry->output_count, sizeof *outputs);
  for (modelc_tensor *input = inputs; input < inputs + entry->input_count; input++) {
    input->dtype = (int32_t)take_word();
    input->rank = (int32_t)take_word();
    input->dims = take(8 * (size_t)input->rank);
    input->bytes = (size_t)take_word();
    input->data = take(input->bytes);
  }
  if (modelc_run(session, 0, inputs, outputs)) return 1;
  for (modelc_tensor *output = outputs; output < outputs + entry->output_count; output++) {
    give_word(output->dtype);
    give_word(output->rank);
    for (int32_t axis = 0; axis < output->rank; axis++) give_word(output->dims[axis]);
    give_word((int64_t)output->bytes);
    fwrite(output->data, 1, output->bytes, stdout);
  }
  return 0;
}

int main(void) {
  modelc_session *session;
  if (!freopen("inputs", "rb", stdin) || !freopen("outputs", "wb", stdout)) return 2;
  modelc_options options = {.size = sizeof options, .threads = (uint32_t)take_word()};
  int failed = modelc_create(&options, &session);
  for (int64_t runs = take_word(); runs > 0 && !failed; runs--) failed = run(session);
  if (failed) fprintf(stderr, "%s\n", modelc_error(session));
  modelc_destroy(session);
  return failed;
}
