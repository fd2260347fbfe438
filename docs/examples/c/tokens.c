/* tokens COUNT ID...: prints the COUNT likeliest tokens that follow these. The model is compiled with --carry all. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

static void fail(const char *message) {
  fprintf(stderr, "tokens: %s\n", message);
  exit(1);
}

int main(int count, char **words) {
  if (count < 3) fail("give the number of tokens to make, and then those of the prompt");
  int64_t dims[] = {1, count - 2};
  MODELC_INPUT0_TYPE *tokens = malloc((size_t)dims[1] * sizeof *tokens);
  if (!tokens) fail("out of memory");
  for (int i = 0; i < dims[1]; i++) tokens[i] = atoi(words[i + 2]);

  modelc_session *session;
  if (modelc_create(NULL, &session)) fail(modelc_error(NULL));
  /* The session keeps the cache, so the first run reads the prompt and each later one a single token. */
  for (int left = atoi(words[1]); left > 0; left--, dims[1] = 1) {
    modelc_tensor input = {tokens, (size_t)dims[1] * sizeof *tokens, dims, 2, MODELC_INPUT0_DTYPE, MODELC_HOST};
    modelc_tensor logits = {0};
    if (modelc_run(session, 0, &input, &logits)) fail(modelc_error(session));
    const MODELC_OUTPUT0_TYPE *last = (MODELC_OUTPUT0_TYPE *)logits.data + (logits.dims[1] - 1) * logits.dims[2];
    tokens[0] = 0;
    for (int token = 1; token < logits.dims[2]; token++)
      if (last[token] > last[tokens[0]]) tokens[0] = token;
    printf("%" PRId64 "\n", (int64_t)tokens[0]);
  }
  modelc_destroy(session);
  free(tokens);
}
