/* Firmware that serves one session of a library, over the emulator's standard input and output. `process.rs` is the
 * other side. It gives the session and its calls exactly the memory and the stack that the library states, and fails a
 * run that takes more. */
#include "modelc.h"

/* The stack and then the heap follow the program. */
extern char program_end[];

#define REGISTER(address) (*(volatile uint32_t *)(address))
enum { CPACR = 0xe000ed88, SYSTICK_CONTROL = 0xe000e010, SYSTICK_RELOAD = 0xe000e014, SYSTICK_VALUE = 0xe000e018 };
enum { OPEN = 1, WRITE = 5, READ = 6, EXIT = 0x18, TICKS = 1 << 24, OWN_STACK = 1 << 15, FENCE = 1024, PAINT = 0xa5 };

static int input, output;
static volatile uint32_t wraps;
static char *heap;

/* Arm's semihosting. */
static int host(int operation, uintptr_t a, uintptr_t b, uintptr_t c) {
  uintptr_t arguments[] = {a, b, c};
  register int result __asm__("r0") = operation;
  register void *block __asm__("r1") = arguments;
  __asm__ volatile("bkpt 0xab" : "+r"(result) : "r"(block) : "memory");
  return result;
}

static void *take(size_t bytes) {
  char *start = heap;
  heap += (bytes + 7) & -8u;
  return start;
}

/* The session ends with its input. */
static void *receive(size_t bytes) {
  char *start = take(bytes);
  for (size_t left = bytes, before; left;)
    if (before = left, (left = host(READ, input, (uintptr_t)start + bytes - left, left)) >= before) host(EXIT, 0, 0, 0);
  return start;
}

static void send(const void *data, size_t bytes) {
  for (size_t left = bytes, before; left;)
    if (before = left, (left = host(WRITE, output, (uintptr_t)data + bytes - left, left)) >= before) host(EXIT, 0, 0, 0);
}

#define SAY(text) send(text, sizeof text - 1)

static void say_number(uint64_t number) {
  if (number > 9) say_number(number / 10);
  send(&"0123456789"[number % 10], 1);
}

static void refuse(int32_t status, const char *message) {
  SAY("{\"status\":");
  say_number(status);
  SAY(",\"message\":\"");
  for (; *message; message++) {
    if (*message == '"' || *message == '\\') SAY("\\");
    send(*message < ' ' ? " " : message, 1);
  }
  SAY("\"}\n");
}

static void paint(volatile char *start) {
  for (int i = 0; i < FENCE; i++) start[i] = PAINT;
}

static int is_painted(const volatile char *start) {
  for (int i = 0; i < FENCE; i++)
    if (start[i] != PAINT) return 0;
  return 1;
}

static void run(modelc_session *session, const uint32_t *request, const char *memory_end) {
  uint32_t entry = request[0], is_counted = request[1], count = modelc_describe()->entries[entry].output_count;
  modelc_tensor *inputs = take(request[3] * sizeof *inputs), *outputs = take(count * sizeof *outputs);
  for (uint32_t i = 0; i < request[3]; i++) {
    const uint32_t *head = receive(12);
    const int64_t *dims = receive(8 * head[1]);
    inputs[i] = (modelc_tensor){receive(head[2]), head[2], dims, (int32_t)head[1], (int32_t)head[0], MODELC_HOST};
  }
  for (uint32_t i = 0; i < count; i++) outputs[i].data = 0, outputs[i].memory = MODELC_HOST;
  char *below;
  __asm__ volatile("mov %0, sp" : "=r"(below));
  paint(below -= STACK_BYTES + FENCE);
  /* A tick's interrupt takes stack too, so a run either counts or checks that. */
  wraps = REGISTER(SYSTICK_VALUE) = 0;
  REGISTER(SYSTICK_CONTROL) = is_counted ? 7 : 0;
  int32_t status = modelc_run(session, entry, inputs, outputs);
  uint32_t left = REGISTER(SYSTICK_VALUE);
  REGISTER(SYSTICK_CONTROL) = 0;
  if (!is_painted(memory_end) || !(is_counted || is_painted(below)))
    return refuse(MODELC_DEVICE_FAULT, "the library took more memory or stack than it states");
  if (status) return refuse(status, modelc_error(session));
  SAY("{\"ticks\":");
  say_number((uint64_t)wraps * TICKS + (TICKS - left) % TICKS);
  SAY(",\"outputs\":[");
  for (uint32_t i = 0; i < count; i++) {
    i ? SAY(",{\"bytes\":") : SAY("{\"bytes\":");
    say_number(outputs[i].bytes);
    SAY(",\"dims\":[");
    for (int32_t axis = 0; axis < outputs[i].rank; axis++) send(",", axis > 0), say_number(outputs[i].dims[axis]);
    SAY("]}");
  }
  SAY("]}\n");
  for (uint32_t i = 0; i < count; i++) send(outputs[i].data, outputs[i].bytes);
}

void start(void) {
  if (HAS_COPROCESSOR) REGISTER(CPACR) = 0xf << 20;
  REGISTER(SYSTICK_RELOAD) = TICKS - 1;
  input = host(OPEN, (uintptr_t)"/dev/stdin", 1, 10);
  output = host(OPEN, (uintptr_t)"/dev/stdout", 5, 11);
  heap = program_end + OWN_STACK + STACK_BYTES;
  const uint32_t *settings = receive(12);
  static modelc_options options = {.size = sizeof options, .memory_bytes = MEMORY_BYTES};
  options.seed = settings[1] | (uint64_t)settings[2] << 32;
  /* The block may have any alignment, and hold anything. */
  char *memory = options.memory = (char *)take(1 + MEMORY_BYTES + FENCE) + 1, *requests = heap;
  for (size_t i = 0; i < MEMORY_BYTES + FENCE; i++) ((volatile char *)memory)[i] = PAINT;
  modelc_session *session;
  int32_t status = modelc_create(&options, &session);
  status ? refuse(status, modelc_error(0)) : SAY("{}\n");
  for (;; heap = requests) {
    const uint32_t *request = receive(16);
    request[0] == UINT32_MAX ? modelc_reset(session), SAY("{}\n") : run(session, request, memory + MEMORY_BYTES);
  }
}

static void tick(void) { wraps++; }

static void fault(void) {
  refuse(MODELC_DEVICE_FAULT, "the emulated core faulted, or its board has too little memory for this model");
  host(EXIT, 0, 0, 0);
}

__attribute__((section(".vectors"), used))
static const void *const vectors[16] = {program_end + OWN_STACK + STACK_BYTES, start, fault, fault, [15] = tick};
