/* Loads and unloads the library of sample.rs and a copy of it, and then uses them with no memory left. */
#include "model.h"

#include <malloc.h>
#include <sys/resource.h>

#include "check.h"

#define CALL(library, name, ...) ((__typeof__(name) *)dlsym(library, #name))(__VA_ARGS__)

static void *load(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  CHECK(library);
  return library;
}

static void add_ones(void *library, modelc_session *session) {
  static float ones[100][4] = {[99] = {1, 1, 1, 1}};
  modelc_tensor x = {ones, sizeof ones, (int64_t[]){100, 4}, 2, MODELC_F32, MODELC_HOST}, sum = {0};
  CHECK(CALL(library, modelc_run, session, 0, (modelc_tensor[]){x, x}, &sum) == MODELC_OK && *(float *)sum.data == 3);
}

static void load_run_and_unload(int turn) {
  void *libraries[] = {load("./model.so"), load("./copy.so")};
  modelc_session *sessions[2] = {0};
  for (int i = 0; i < 2; i++) {
    /* A failure's message is the one thing that a library keeps for a thread. */
    CHECK(CALL(libraries[i], modelc_create, 0, 0) == MODELC_BAD_ARGUMENT);
    modelc_options options = {.size = sizeof options, .threads = 2 + (uint32_t)i, .share_with = sessions[0]};
    CHECK(CALL(libraries[i], modelc_create, &options, &sessions[i]) == MODELC_OK);
  }
  for (int i = turn; i < turn + 2; i++) {
    add_ones(libraries[i % 2], sessions[i % 2]);
    CALL(libraries[i % 2], modelc_destroy, sessions[i % 2]);
    CHECK(!dlclose(libraries[i % 2]));
  }
}

static int mapping_count(void) {
  int count = 0;
  FILE *file = fopen("/proc/self/maps", "r");
  for (int character; (character = getc(file)) != EOF;) count += character == '\n';
  fclose(file);
  return count;
}

static void nothing_grows(void) {
  /* The C library keeps the stacks of ended threads, and its cache of the loader's freed memory fills slowly. */
  enum { SETTLING_TURNS = 600, TURNS = 300, SPARE_BYTES = 8 << 10, SPARE_KILOBYTES = 32 };
  for (int turn = 0; turn < SETTLING_TURNS; turn++) load_run_and_unload(turn);
  int mappings = mapping_count();
  long resident = resident_kilobytes();
  size_t allocated = mallinfo2().uordblks;
  for (int turn = 0; turn < TURNS; turn++) load_run_and_unload(turn);
  await_threads(1);
  CHECK(mapping_count() <= mappings);
  CHECK(mallinfo2().uordblks <= allocated + SPARE_BYTES && resident_kilobytes() <= resident + SPARE_KILOBYTES);
}

/* The loader allocates a library's thread-local storage at its first use, and ends the process if it cannot. It has
 * room in advance for one library's. */
static void no_memory_at_all_is_an_error(void) {
  void *libraries[] = {load("./model.so"), load("./copy.so")};
  struct rlimit old;
  CHECK(!getrlimit(RLIMIT_AS, &old) && !setrlimit(RLIMIT_AS, &(struct rlimit){0, old.rlim_max}));
  static void *volatile taken;
  for (size_t bytes = 4096; bytes; bytes -= 8)
    while ((taken = malloc(bytes))) {}
  modelc_session *session;
  for (int i = 0; i < 2; i++) {
    CHECK(CALL(libraries[i], modelc_create, 0, &session) == MODELC_NO_MEMORY);
    CHECK(strstr(CALL(libraries[i], modelc_error, 0), "refused memory"));
  }
  CHECK(!setrlimit(RLIMIT_AS, &old) && CALL(libraries[1], modelc_create, 0, &session) == MODELC_OK);
  add_ones(libraries[1], session);
}

int main(void) {
  /* A deadlock fails the test. */
  alarm(300);
  nothing_grows();
  no_memory_at_all_is_an_error();
  puts("ok");
}
