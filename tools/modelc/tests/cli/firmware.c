/* Checks the interface's rules on a microcontroller, for a model that negates `n` rows of two floats, where n <= 3. It
 * writes the line of the first that fails, or zero. */
#include "board.h"
#include "model.h"

#define CHECK(condition) \
  if (!(condition)) return __LINE__

static uint8_t memory[MODELC_MEMORY_BYTES];
static float x[4][2] = {{1, 2}, {3, 4}, {5, 6}}, y[3][2];
static int64_t dims[] = {3, 2};
static modelc_options options = {.size = sizeof options};
static modelc_tensor input = {x, sizeof x, dims, 2, MODELC_F32, MODELC_HOST};
static modelc_tensor own = {.data = y, .bytes = sizeof y}, lent, next;

static int32_t first_fault(void) {
  modelc_session *session;
  CHECK(modelc_describe()->entries->inputs->dims[0] == -1);
  CHECK(modelc_create(0, &session) == MODELC_BAD_ARGUMENT && !session && *modelc_error(0));
  CHECK(modelc_create(&options, &session) == MODELC_BAD_ARGUMENT);
  options.memory = memory, options.memory_bytes = MODELC_LEAST_MEMORY_BYTES - 1;
  CHECK(modelc_create(&options, &session) == MODELC_NO_MEMORY);
  options.memory_bytes++;
  CHECK(!modelc_create(&options, &session));
  CHECK(modelc_run(session, 0, &input, &lent) == MODELC_NO_MEMORY && !lent.data);
  CHECK(!modelc_run(session, 0, &input, &own) && own.dims[0] == 3 && own.rank == 2 && y[2][1] == -6);
  modelc_destroy(session);

  options.memory_bytes = sizeof memory;
  CHECK(!modelc_create(&options, &session) && !modelc_run(session, 0, &input, &lent) && lent.bytes == sizeof y);
  /* A lent output serves as the next input, whichever half it lies in. */
  CHECK(!modelc_run(session, 0, &lent, &next) && ((float *)next.data)[5] == 6 && ((float *)lent.data)[5] == -6);
  CHECK(!modelc_run(session, 0, &next, &lent) && ((float *)lent.data)[5] == -6);

  CHECK(modelc_run(session, 1, &input, &own) == MODELC_BAD_ARGUMENT);
  CHECK(modelc_run(session, 0, 0, &own) == MODELC_BAD_ARGUMENT);
  dims[0] = 4;
  CHECK(modelc_run(session, 0, &input, &lent) == MODELC_BAD_ARGUMENT && *modelc_error(session));
  dims[0] = 1, own.bytes = 7;
  CHECK(modelc_run(session, 0, &input, &own) == MODELC_BAD_ARGUMENT);
  own.bytes = 8, own.data = &x[0][1];
  CHECK(modelc_run(session, 0, &input, &own) == MODELC_BAD_ARGUMENT && x[0][1] == 2);
  own.data = x[1];
  CHECK(!modelc_reset(session) && !modelc_run(session, 0, &input, &own) && x[1][1] == -2 && x[2][0] == 5);
  return 0;
}

int main(void) {
  int32_t line = first_fault();
  serial_write(&line, sizeof line);
  return 0;
}
