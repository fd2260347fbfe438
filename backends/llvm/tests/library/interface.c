/* Holds the library of sample.rs to the rules of modelc.h. It prints the first check that fails. */
#include "model.h"

#include <fenv.h>

#include "check.h"

#define REFUSED(session, entry, inputs, outputs, words)                        \
  CHECK(modelc_run(session, entry, inputs, outputs) == MODELC_BAD_ARGUMENT); \
  if (!strstr(modelc_error(session), words)) exit(printf("line %d: %s\n", __LINE__, modelc_error(session)))

enum { ADD, COUNT, CHAIN };

static modelc_session *start(uint32_t threads) {
  modelc_session *session;
  CHECK(modelc_create(&(modelc_options){sizeof(modelc_options), threads}, &session) == MODELC_OK);
  return session;
}

static modelc_tensor rows(float *data, const int64_t *dims) {
  return (modelc_tensor){data, (size_t)dims[0] * 16, dims, 2, MODELC_F32, MODELC_HOST};
}

static float *counting(int64_t count) {
  float *data = malloc((size_t)count * sizeof(float) + 1);
  for (int64_t i = 0; i < count; i++) data[i] = (float)(i % 1000);
  return data;
}

/* The first entry gives x + y with its rows reversed, plus {1, 2, 3, 4}. */
static void check_sum(const float *x, const float *y, const modelc_tensor *sum, int64_t n) {
  CHECK(sum->rank == 2 && sum->dtype == MODELC_F32 && sum->dims[0] == n && sum->dims[1] == 4 && sum->data);
  for (int64_t i = 0; i < n * 4; i++) {
    int64_t from = (n - 1 - i / 4) * 4 + i % 4;
    CHECK(((float *)sum->data)[i] == x[from] + y[from] + (float)(i % 4 + 1));
  }
}

static void description(void) {
  const modelc_model *model = modelc_describe();
  CHECK(model->abi == MODELC_ABI && model->entry_count == 3 && MODELC_ENTRY_COUNT == 3);
  CHECK(!strcmp(model->details, "{}"));
  const modelc_entry *add = &model->entries[ADD];
  CHECK(!strcmp(add->name, "add") && add->input_count == MODELC_INPUT_COUNT && add->output_count == 1);
  const modelc_port *x = &add->inputs[0], *index = &model->entries[COUNT].inputs[0];
  const int64_t dims[] = MODELC_INPUT0_DIMS;
  CHECK(x->rank == 2 && x->dims[0] == -1 && x->dims[1] == 4 && dims[0] == -1 && dims[1] == 4 && x->scale == 0);
  CHECK(!strcmp(x->dim_names[0], "batch") && !x->dim_names[1] && x->dtype == MODELC_INPUT0_DTYPE);
  CHECK(!strcmp(add->outputs[0].name, "*/\"\\\n#error ?\?/\xc3\xa9" "7"));
  CHECK(!strcmp(add->outputs[0].name, MODELC_OUTPUT0_NAME));
  CHECK(index->rank == 0 && index->scale == 0.1f && index->zero_point == -3 && index->dtype == MODELC_I32);
  CHECK(MODELC_ENTRY1_INPUT0_SCALE == 0.1f && MODELC_ENTRY1_INPUT0_ZERO_POINT == -3 && MODELC_ENTRY1_INPUT0_BYTES == 4);
}

static void bad_arguments(void) {
  modelc_session *session;
  CHECK(modelc_create(0, 0) == MODELC_BAD_ARGUMENT && *modelc_error(0));
  CHECK(modelc_create(&(modelc_options){0, 1}, &session) == MODELC_BAD_ARGUMENT && !session);
  CHECK(modelc_run(0, 0, 0, 0) == MODELC_BAD_ARGUMENT && modelc_reset(0) == MODELC_BAD_ARGUMENT);
  CHECK(strstr(modelc_error(0), "the session is null"));
  modelc_destroy(0);
  /* A caller built against a later header has larger options. */
  CHECK(modelc_create((modelc_options *)(uint64_t[16]){(uint64_t)1 << 32 | 128}, &session) == MODELC_OK && !*modelc_error(session));

  float *x = counting(64), room[9];
  modelc_tensor good = rows(x, (int64_t[]){2, 4}), in[2] = {good, good}, out = {0};
  REFUSED(session, 3, in, &out, "no entry 3");
  REFUSED(session, ADD, 0, &out, "inputs");
  REFUSED(session, ADD, in, 0, "outputs");
#define WITH(change, words) \
  change;                   \
  REFUSED(session, ADD, in, &out, words); \
  in[0] = in[1] = good, out = (modelc_tensor){0}
  WITH(in[1].dtype = MODELC_I32, "input \"y\" has dtype 6");
  WITH(in[0].rank = -1, "input \"x\" has rank -1");
  WITH(in[0].dims = 0, "null dims");
  WITH(in[0].data = 0, "null data");
  WITH(in[1].bytes = 31, "\"y\" has 31 bytes");
  WITH(in[0].data = (char *)x + 1, "aligned");
  WITH(in[0].memory = MODELC_CUDA, "host");
  WITH((in[1].dims = (int64_t[]){2, 5}), "\"y\" has 5 in dimension 1");
  WITH((in[1].dims = (int64_t[]){1, 4}), "dimension 0 (batch), which is 2");
  WITH((in[0].dims = (int64_t[]){-1, 4}), "the least is 0");
  WITH((in[0].dims = (int64_t[]){INT64_MAX, 4}), "the most is");
  WITH((in[0].dims = (int64_t[]){(int64_t)1 << 61, 4}), "no possible size");
  WITH(in[0] = in[1] = rows(x, (int64_t[]){13, 4}), "13 rows, 100%s");
  WITH(in[0] = in[1] = rows(x, (int64_t[]){13, 4}), "13 rows");
  WITH((out = (modelc_tensor){.data = room, .bytes = 31}), "needs 32");
  WITH((out = (modelc_tensor){.data = x + 7, .bytes = 32}), "overlaps input \"x\"");

  out = (modelc_tensor){.data = room, .bytes = sizeof room};
  room[8] = -1;
  CHECK(modelc_run(session, ADD, in, &out) == MODELC_OK && out.data == room && out.bytes == sizeof room);
  CHECK(room[8] == -1);
  check_sum(x, x, &out, 2);
  modelc_destroy(session);
  free(x);
}

static void open_dimensions(uint32_t threads) {
  modelc_session *session = start(threads);
  modelc_tensor out = {0}, first = {0};
  const int64_t counts[] = {1, 0, 7, 300, 5, 40000, 300, 200001, 2};
  for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
    int64_t n = counts[i], dims[] = {n, 4};
    float *x = counting(n * 4 + 1);
    modelc_tensor in[] = {rows(x, dims), rows(n ? x + 1 : 0, dims)};
    CHECK(modelc_run(session, ADD, in, &out) == MODELC_OK && out.bytes == (size_t)n * 16);
    check_sum(x, x + 1, &out, n);
    if (!i) first = out;
    /* However old a lent output is, it asks for lent storage. */
    modelc_tensor again = first;
    CHECK(modelc_run(session, ADD, in, &again) == MODELC_OK && again.data == out.data);
    free(x);
  }
  modelc_destroy(session);
}

static void lent_outputs_feed_the_next_call(void) {
  modelc_session *session = start(2);
  float *y = counting(40), last[40];
  modelc_tensor in[] = {rows(y, (int64_t[]){10, 4}), rows(y, (int64_t[]){10, 4})}, out = {0};
  for (int i = 0; i < 5; i++) {
    memcpy(last, in[0].data, sizeof last);
    CHECK(modelc_run(session, ADD, in, &out) == MODELC_OK);
    check_sum(last, y, &out, 10);
    in[0] = out;
  }
  modelc_destroy(session);
  free(y);
}

static void inputs_are_only_read_and_only_within_bounds(void) {
  modelc_session *session = start(1);
  size_t page = (size_t)getpagesize();
  char *pages = mmap(0, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(!mprotect(pages, page, PROT_READ));
  modelc_tensor x = rows((float *)(pages + page) - 12, (int64_t[]){3, 4}), in[] = {x, x}, out = {0};
  CHECK(modelc_run(session, ADD, in, &out) == MODELC_OK);
  check_sum(x.data, x.data, &out, 3);
  modelc_destroy(session);
}

/* The second entry adds {1, 2, 3, 4}[index] to a total that starts at 100. */
static float count(modelc_session *session, int32_t index, int32_t status) {
  modelc_tensor in = {&index, 4, 0, 0, MODELC_I32, MODELC_HOST}, out = {0};
  CHECK(modelc_run(session, COUNT, &in, &out) == status);
  return *(float *)out.data;
}

static void state_and_bad_values(void) {
  modelc_session *one = start(1), *other = start(1);
  CHECK(count(one, 1, MODELC_OK) == 102 && count(one, 3, MODELC_OK) == 106 && count(other, 0, MODELC_OK) == 101);
  count(one, 4, MODELC_BAD_VALUE);
  CHECK(strstr(modelc_error(one), "Gather"));
  count(one, INT32_MIN, MODELC_BAD_VALUE);
  CHECK(modelc_reset(one) == MODELC_OK && count(one, 2, MODELC_OK) == 103);
  modelc_destroy(one);
  modelc_destroy(other);
}

/* Each of the third entry's steps changes a prefix in place and then mixes all, so a task that runs twice, early or
 * never changes the result. */
static void *chain(void *session) {
  enum { N = MODELC_ENTRY2_INPUT0_ELEMENTS };
  static const int PREFIXES[] = {0, 1, 2, 3, 7, 64, N};
  for (uint32_t run = 0; run < 100; run++) {
    uint32_t input[N], now[N], next[N];
    for (uint32_t i = 0; i < N; i++) input[i] = now[i] = i * i + run;
    modelc_tensor in = {input, sizeof input, (int64_t[]){N}, 1, MODELC_U32, MODELC_HOST}, out = {0};
    CHECK(modelc_run(session, CHAIN, &in, &out) == MODELC_OK);
    for (int step = 0; step < 21; step++) {
      for (int i = 0; step && i < PREFIXES[step % 7]; i++) now[i] = now[i] * 5 + 1;
      for (int i = 0; i < N; i++) next[i] = now[N - 1 - i] * 2 + now[i];
      memcpy(now, next, sizeof now);
    }
    CHECK(!memcmp(out.data, now, sizeof now));
    /* Lets the workers fall asleep. */
    if (run % 50 == 0) usleep(5000);
  }
  return 0;
}

/* Runs first, since a thread that has been joined stays listed for a moment. */
static void workers_start_with_the_session(void) {
  int before = thread_count();
  pin(1);
  modelc_session *pinned = start(0), *alone = start(1);
  CHECK(thread_count() == before);
  pin(0);
  modelc_session *four = start(4);
  CHECK(thread_count() == before + 3);
  modelc_destroy(pinned);
  modelc_destroy(alone);
  modelc_destroy(four);
}

static void threads_do_not_change_results(void) {
  const uint32_t counts[] = {0, 1, 2, 3, 9};
  for (int i = 0; i < 5; i++) {
    modelc_session *sessions[] = {start(counts[i]), start(counts[i])};
    pthread_t other;
    chain(sessions[0]);
    CHECK(!pthread_create(&other, 0, chain, sessions[0]));
    chain(sessions[1]);
    pthread_join(other, 0);
    modelc_destroy(sessions[0]);
    modelc_destroy(sessions[1]);
  }
}

static modelc_session *start_beside(const modelc_session *other, uint32_t threads) {
  modelc_session *session;
  modelc_options options = {.size = sizeof options, .threads = threads, .share_with = other};
  CHECK(modelc_create(&options, &session) == MODELC_OK);
  return session;
}

static void sessions_share_workers_and_leave_in_any_order(int own_threads) {
  await_threads(own_threads);
  for (int first = 0; first < 3; first++) {
    modelc_session *sessions[3] = {start(2)};
    sessions[1] = start_beside(sessions[0], 4);
    sessions[2] = start_beside(sessions[1], 3);
    CHECK(thread_count() == own_threads + 3);
    modelc_session *second = sessions[(first + 1) % 3], *third = sessions[(first + 2) % 3];
    pthread_t other;
    CHECK(!pthread_create(&other, 0, chain, second));
    chain(sessions[first]);
    modelc_destroy(sessions[first]);
    chain(third);
    pthread_join(other, 0);
    modelc_destroy(second);
    chain(third);
    await_threads(own_threads + (int[]){2, 1, 3}[first]);
    modelc_destroy(third);
    await_threads(own_threads);
  }
}

typedef struct { void (*task)(void *, uint32_t); void *argument; uint32_t number; pthread_t thread; } Task;

static void *start_task(void *argument) {
  Task *task = argument;
  fesetround(FE_UPWARD);
  task->task(task->argument, task->number);
  CHECK(fegetround() == FE_UPWARD);
  return 0;
}

enum { AT_ONCE, IN_TURN, NEVER };
static int calls;

static void schedule(void *way, void (*task)(void *, uint32_t), void *argument, uint32_t count) {
  Task tasks[3];
  /* Threads that the application starts here inherit this state. */
  volatile float tiny = 1e-40f;
  CHECK(count == 3 && tiny * 2 > tiny);
  calls++;
  for (uint32_t i = count; *(int *)way != NEVER && i--;) {
    tasks[i] = (Task){task, argument, i};
    CHECK(!pthread_create(&tasks[i].thread, 0, start_task, &tasks[i]));
    if (*(int *)way == IN_TURN) pthread_join(tasks[i].thread, 0);
  }
  for (uint32_t i = 0; *(int *)way == AT_ONCE && i < count; i++) pthread_join(tasks[i].thread, 0);
}

static void an_application_brings_its_own_threads(int own_threads) {
  int way;
  modelc_session *session, *refused;
  modelc_options options = {.size = sizeof options, .threads = 3, .parallel_for = schedule, .parallel_context = &way};
  CHECK(modelc_create(&options, &session) == MODELC_OK && thread_count() == own_threads);
  for (way = AT_ONCE; way <= NEVER; way++) chain(session);
  CHECK(calls == 300);
  options.share_with = session;
  CHECK(modelc_create(&options, &refused) == MODELC_BAD_ARGUMENT && strstr(modelc_error(0), "choose one"));
  options.parallel_for = 0;
  CHECK(modelc_create(&options, &refused) == MODELC_BAD_ARGUMENT && strstr(modelc_error(0), "no workers"));
  modelc_destroy(session);
}

/* A caller whose header has fewer options is not read past their end. */
static void shorter_options_are_read_to_their_end(void) {
  const size_t sizes[] = {offsetof(modelc_options, run_on), offsetof(modelc_options, share_with),
                          offsetof(modelc_options, seed)};
  for (int i = 0; i < 3; i++) {
    modelc_options options;
    modelc_session *session;
    memset(&options, 0xff, sizeof options);
    memset(&options, 0, sizes[i]);
    options.size = (uint32_t)sizes[i];
    CHECK(modelc_create(&options, &session) == MODELC_OK);
    modelc_destroy(session);
  }
}

static void a_reset_gives_back_what_a_large_input_took(void) {
  enum { ROWS = 1 << 21, KILOBYTES = ROWS * 16 / 1024 };
  modelc_session *session = start(2);
  float *x = counting(ROWS * 4);
  modelc_tensor large = rows(x, (int64_t[]){ROWS, 4}), in[2] = {large, large}, out = {0};
  for (int round = 0; round < 2; round++) {
    CHECK(modelc_run(session, ADD, in, &out) == MODELC_OK);
    check_sum(x, x, &out, ROWS);
    long before = resident_kilobytes();
    /* The arena and the lent output are each as large as the input. */
    CHECK(modelc_reset(session) == MODELC_OK && before - resident_kilobytes() > KILOBYTES * 19 / 10);
  }
  modelc_destroy(session);
  free(x);
}

static void a_forked_child_runs_alone(void) {
#if HAS_FORK
  modelc_session *session = start(3), *other = start_beside(session, 2);
  chain(session);
  pid_t child = fork();
  chain(session);
  modelc_destroy(session);
  chain(other);
  modelc_destroy(other);
  if (!child) _exit(0);
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
#endif
}

static void floating_point_state_is_the_librarys_own(uint32_t threads) {
  enum { N = 4096 };
  float *x = counting(N * 4), *y = counting(N * 4);
  for (int i = 0; i < N * 4; i++) x[i] = 1e-10f, y[i] = 0;
  fesetround(FE_UPWARD);
  modelc_session *session = start(threads);
  modelc_tensor in[] = {rows(x, (int64_t[]){N, 4}), rows(y, (int64_t[]){N, 4})}, out = {0};
  feclearexcept(FE_ALL_EXCEPT);
  CHECK(modelc_run(session, ADD, in, &out) == MODELC_OK && !fetestexcept(FE_ALL_EXCEPT));
  volatile float tiny = 1e-40f, one = 1;
  CHECK(tiny * 2 > tiny && one + 1e-10f > one);
  fesetround(FE_TONEAREST);
  for (int i = 0; i < N * 4; i++) CHECK(((float *)out.data)[i] == (float)(i % 4 + 1));
  modelc_destroy(session);
  free(x);
  free(y);
}

static void *rest(void *unused) {
  pause();
  return unused;
}

int main(void) {
  /* A deadlock fails the test. */
  alarm(300);
  /* The thread sanitizer starts a thread of its own with the program's first. */
  CHECK(!pthread_create(&(pthread_t){0}, 0, rest, 0));
  int own_threads = thread_count();
  workers_start_with_the_session();
  sessions_share_workers_and_leave_in_any_order(own_threads);
  an_application_brings_its_own_threads(own_threads);
  shorter_options_are_read_to_their_end();
  description();
  bad_arguments();
  lent_outputs_feed_the_next_call();
  inputs_are_only_read_and_only_within_bounds();
  state_and_bad_values();
  threads_do_not_change_results();
  a_reset_gives_back_what_a_large_input_took();
  a_forked_child_runs_alone();
  for (uint32_t threads = 1; threads <= 3; threads++) {
    open_dimensions(threads);
    floating_point_state_is_the_librarys_own(threads);
  }
  puts("ok");
}
