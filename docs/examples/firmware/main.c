/* Reads the model's input from the serial port, again and again, and answers each with its first output. */
#include "board.h"
#include "model.h"

static uint8_t memory[MODELC_LEAST_MEMORY_BYTES];
static MODELC_INPUT0_TYPE features[MODELC_INPUT0_ELEMENTS];
static MODELC_OUTPUT0_TYPE scores[MODELC_OUTPUT0_ELEMENTS];

static int complain(const char *message) {
  while (*message) serial_write(message++, 1);
  return 1;
}

int main(void) {
  static const int64_t dims[] = MODELC_INPUT0_DIMS;
  static const modelc_options options = {.size = sizeof options, .memory = memory, .memory_bytes = sizeof memory};
  static const modelc_tensor input = {features, sizeof features, dims, MODELC_INPUT0_RANK, MODELC_INPUT0_DTYPE, MODELC_HOST};
  static modelc_tensor output = {.data = scores, .bytes = sizeof scores};
  modelc_session *session;
  if (modelc_create(&options, &session)) return complain(modelc_error(0));
  for (;;) {
    serial_read(features, sizeof features);
    if (modelc_run(session, 0, &input, &output)) return complain(modelc_error(session));
    serial_write(scores, sizeof scores);
  }
}
