/* Puts any library under stress: whatever the conditions, each trial must end as it did at first, and nothing may leak.
 * The arguments are the names of the tasks below, and extents that suit the model's open dimensions. */
#include "check.h"
#include "trial.h"

static void run_placed(modelc_session *session, const Trial *trial, Placement placement) {
  modelc_tensor inputs[MOST_PORTS], outputs[MOST_PORTS] = {0};
  Buffer buffers[2 * MOST_PORTS], *next = buffers;
  for (uint32_t i = 0; i < trial->ports->input_count; i++) {
    inputs[i] = trial->inputs[i];
    *next = buffer_map(inputs[i].bytes, element_bytes(inputs[i].dtype), placement);
    inputs[i].data = memcpy(next->data, inputs[i].data, inputs[i].bytes);
    buffer_protect(next++);
  }
  for (uint32_t i = 0; !trial->expected.status && i < trial->ports->output_count; i++, next++) {
    *next = buffer_map(trial->output_bytes[i], element_bytes(trial->ports->outputs[i].dtype), placement);
    outputs[i] = (modelc_tensor){.data = next->data, .bytes = next->bytes};
  }
  expect(trial, attempt(session, trial, inputs, outputs));
  if (!trial->expected.status && outputs[0].bytes--)
    CHECK(attempt(session, trial, inputs, outputs).status == MODELC_BAD_ARGUMENT);
  while (next > buffers) buffer_unmap(--next);
}

/* Ports touch a guard page at either end, or are aligned only to their element. */
static void buffers(void) {
  for (uint32_t threads = 1; threads <= 3; threads += 2) {
    modelc_session *session = start(threads, 0);
    EACH_TRIAL for (Placement placement = 0; placement < PLACEMENTS; placement++) run_placed(session, trial, placement);
    modelc_destroy(session);
  }
}

/* Runs in one session after another, each of which shares the workers of the one before. */
static void *relay(void *session) {
  for (uint32_t turn = 0; turn < 8; turn++) {
    modelc_session *next = start(1 + turn % 4, session);
    run_trials(session);
    modelc_destroy(session);
    session = next;
  }
  modelc_destroy(session);
  return 0;
}

static pthread_t start_relay(const modelc_session *share_with) {
  pthread_t thread;
  CHECK(!pthread_create(&thread, 0, relay, start(3, share_with)));
  return thread;
}

/* Sessions come, run and go on many threads. Half of those share one pool of workers. */
static void threads(void) {
  enum { CALLERS = 12 };
  pthread_t callers[CALLERS];
  modelc_session *first = start(2, 0);
  for (int i = 0; i < CALLERS; i++) callers[i] = start_relay(i % 2 ? first : 0);
  modelc_destroy(first);
  for (int i = 0; i < CALLERS; i++) pthread_join(callers[i], 0);
}

#if HAS_FORK
static modelc_session *inherited;
static uint32_t processor;

static void fork_and_run(void) {
  pid_t child = fork();
  if (!child) {
    refuses = 0;
    /* A library blocks signals while it starts workers. */
    sigprocmask(SIG_SETMASK, &(sigset_t){0}, 0);
    alarm(60);
    if (processor == MODELC_ON_CUDA) {
      CHECK(modelc_reset(inherited) == MODELC_DEVICE_FAULT);
    } else {
      modelc_session *sessions[] = {start(3, inherited), start(2, 0)};
      run_trials(inherited);
      for (int i = 0; i < 2; i++) run_trials(sessions[i]), modelc_destroy(sessions[i]);
    }
    modelc_destroy(inherited);
    _exit(0);
  }
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static bool fork_and_grant(size_t bytes) {
  fork_and_run();
  return false;
}

/* A session is inherited while another of its pool is at each request of its creation, and then while others run. */
static void forks(void) {
  modelc_session *other;
  modelc_options options = {.size = sizeof options, .threads = 2, .chosen = &processor};
  CHECK(modelc_create(&options, &inherited) == MODELC_OK);
  /* A GPU that has no session yet takes the longest way. */
  options = (modelc_options){.size = sizeof options, .threads = 4, .device = 1, .share_with = inherited};
  refuses = fork_and_grant;
  CHECK(modelc_create(&options, &other) == MODELC_OK);
  refuses = 0;
  modelc_destroy(other);
  for (int i = 0; i < 8; i++) {
    pthread_t caller = start_relay(inherited);
    run_trials(inherited);
    fork_and_run();
    pthread_join(caller, 0);
  }
  modelc_destroy(inherited);
}
#endif

/* Requests are numbered from zero. */
static long first_refused;

static bool refuse_one(size_t bytes) { return requests == first_refused + 1; }
static bool refuse_the_rest(size_t bytes) { return requests > first_refused; }

/* Whether the call was refused. If so, the shortage ends. */
static bool fell_short(int32_t status, const modelc_session *session) {
  if (status != MODELC_NO_MEMORY) return false;
  CHECK(refuses && requests > first_refused && strstr(modelc_error(session), "refused"));
  refuses = 0;
  return true;
}

static modelc_session *start_in_want(uint32_t threads, const modelc_session *share_with) {
  modelc_session *session;
  modelc_options options = {.size = sizeof options, .threads = threads, .share_with = share_with};
  int32_t status = modelc_create(&options, &session);
  CHECK(!status == !!session);
  return fell_short(status, 0) ? start(threads, share_with) : session;
}

static void run_in_want(modelc_session *session) {
  modelc_tensor outputs[MOST_PORTS] = {0};
  EACH_TRIAL {
    Outcome outcome = attempt(session, trial, trial->inputs, outputs);
    expect(trial, fell_short(outcome.status, session) ? attempt(session, trial, trial->inputs, outputs) : outcome);
  }
}

static void check_nothing_lives(void) { CHECK(!live_allocations && !live_mapped && !live_threads); }

/* A shortage starts at the first request, then at the second, and so on. */
static void fall_short_in_turn(bool (*shortage)(size_t)) {
  for (long granted = 0;; granted++) {
    first_refused = requests + granted;
    refuses = shortage;
    modelc_session *first = start_in_want(3, 0), *second = start_in_want(4, first);
    run_in_want(first);
    /* It takes its workers along, and the other tries to replace them. */
    modelc_destroy(first);
    run_in_want(second);
    modelc_destroy(second);
    refuses = 0;
    check_nothing_lives();
    if (requests <= first_refused) {
      CHECK(granted > 20);
      return;
    }
  }
}

static void shortages(void) {
  fall_short_in_turn(refuse_one);
  fall_short_in_turn(refuse_the_rest);
}

enum { STACK_BYTES = 128 << 10, MOST_USED = 32 << 10, PAINT = 0x5a };

/* Gives the lowest address of the stack that it has painted. */
__attribute__((noinline)) static uintptr_t paint_stack(void) {
  volatile char room[STACK_BYTES];
  for (int i = 0; i < STACK_BYTES; i++) room[i] = PAINT;
  volatile uintptr_t lowest = (uintptr_t)room;
  return lowest;
}

/* Of a stack of 128 kB, most stays for the caller. */
static void stack(void) {
  const volatile char *lowest = (char *)paint_stack();
  for (uint32_t threads = 0; threads < 3; threads++) {
    modelc_session *session = start(threads, 0);
    run_trials(session);
    modelc_destroy(session);
  }
  for (int i = 0; i < STACK_BYTES - MOST_USED; i++) CHECK(lowest[i] == PAINT);
}

/* Runs take turns among the trials, and so among shapes and failures. Each takes back the outputs of the last. */
static void million(void) {
  /* A worker may touch its stack and scratch late, and under Wine starts late. A leak of a byte in each run would be 30
   * times as much. */
  enum { RUNS = 1000000, SETTLING_RUNS = 100000, SPARE_KILOBYTES = 32 };
  modelc_session *session = start(2, 0);
  modelc_tensor outputs[MOST_PORTS] = {0};
  long resident = 0, settled = 0;
  for (int run = -SETTLING_RUNS; run < RUNS; run++) {
    if (!run) resident = resident_kilobytes(), settled = requests;
    const Trial *trial = &trials[(run + SETTLING_RUNS) / 2 % trial_count];
    expect(trial, attempt(session, trial, trial->inputs, outputs));
  }
  long at_last = resident_kilobytes();
  printf("resident: %ld kB, then %ld kB\n", resident, at_last);
  fflush(stdout);
  CHECK(requests == settled && at_last <= resident + SPARE_KILOBYTES);
  modelc_destroy(session);
}

/* These two break the library's rules, to show that a sanitizer sees inside it. */
static void overrun(void) {
  void *inputs = malloc(offsetof(modelc_tensor, rank));
  modelc_run(start(1, 0), 0, inputs, (modelc_tensor[MOST_PORTS]){0});
}

static void *refuse_a_run(void *session) {
  modelc_run(session, 0, (modelc_tensor[MOST_PORTS]){0}, (modelc_tensor[MOST_PORTS]){0});
  return 0;
}

static void race(void) {
  modelc_session *session = start(1, 0);
  pthread_t thread;
  CHECK(!pthread_create(&thread, 0, refuse_a_run, session));
  refuse_a_run(session);
  pthread_join(thread, 0);
  modelc_destroy(session);
}

int main(int count, char **arguments) {
#define TASK(name) {#name, name}
  static const struct { const char *name; void (*run)(void); } TASKS[] = {
      TASK(buffers), TASK(threads), TASK(shortages), TASK(stack), TASK(million), TASK(overrun), TASK(race),
#if HAS_FORK
      TASK(forks),
#endif
  };
  /* A deadlock fails the test. */
  alarm(600);
  /* A thread's message lasts as long as the thread. */
  modelc_error(0);
  live_allocations = 0;
  int64_t extents[count];
  int extent_count = 0;
  for (int i = 1; i < count; i++) extent_count += sscanf(arguments[i], "%" SCNd64, &extents[extent_count]) == 1;
  gather_trials(extents, extent_count);
  int done = 0;
  for (int i = 1; i < count; i++) {
    for (size_t task = 0; task < sizeof TASKS / sizeof *TASKS; task++)
      if (!strcmp(arguments[i], TASKS[task].name)) TASKS[task].run(), done++;
    check_nothing_lives();
  }
  CHECK(done + extent_count == count - 1);
  printf("statuses:");
  EACH_TRIAL printf(" %d", trial->expected.status);
  printf("\n");
}
