/* Keeps workers that help whichever member called last. A member that gets no help does its work alone, so nothing here
 * makes a run wait.
 *
 * A worker runs the code of the library that started it, which may be unloaded once its sessions are gone. So each seat
 * belongs to the member that filled it, a member that leaves takes its workers along, and the others fill those seats
 * again when they next call. */
#include "crew.h"

#include "block.h"
#include "libc.h"
#include "machine.h"

/* Spares runs that follow each other a wake-up, at the price of a busy core for this long after the last. */
enum { NANOSECONDS_BEFORE_SLEEPING = 1000000 };

typedef struct {
  /* The member that the worker may be using. */
  _Alignas(LINE) Member *_Atomic helped;
  /* Null if the seat is empty. */
  Member *_Atomic owner;
  /* The owner sets it, and the worker clears it as it ends. */
  _Atomic bool is_dismissed;
  Crew *crew;
  pthread_t thread;
} Seat;

struct Crew {
  Block memory;
  /* The child of a fork has no workers. */
  int process;
  _Atomic int64_t members, departures, most_threads;

  _Alignas(LINE) Member *_Atomic caller;

  /* The futex that workers sleep on. */
  _Alignas(LINE) _Atomic uint32_t calls;
  _Atomic bool has_sleepers;

  /* The first stands for the caller's own thread, and stays empty. */
  Seat seats[MOST_THREADS];
};

static void await_call(Crew *crew, uint32_t heard) {
  int64_t deadline = machine_nanoseconds() + NANOSECONDS_BEFORE_SLEEPING;
  while (atomic_load(&crew->calls) == heard) {
    if (machine_nanoseconds() < deadline) {
      sched_yield();
    } else {
      atomic_store(&crew->has_sleepers, true);
      syscall(SYS_FUTEX, &crew->calls, FUTEX_WAIT_PRIVATE, heard, (void *)0);
    }
  }
}

static void wake(Crew *crew) {
  atomic_fetch_add(&crew->calls, 1);
  if (atomic_load(&crew->has_sleepers) && atomic_exchange(&crew->has_sleepers, false))
    syscall(SYS_FUTEX, &crew->calls, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

static void *work(void *argument) {
  Seat *seat = argument;
  Crew *crew = seat->crew;
  int64_t thread = seat - crew->seats;
  enter_float_state();
  for (;;) {
    uint32_t heard = atomic_load(&crew->calls);
    if (atomic_exchange(&seat->is_dismissed, false)) return 0;
    Member *member = atomic_load(&crew->caller);
    atomic_store(&seat->helped, member);
    /* A member that leaves stops being the caller before it looks at the seats. */
    if (member && atomic_load(&crew->caller) == member && thread < member->threads) member->help(member, thread);
    atomic_store(&seat->helped, 0);
    await_call(crew, heard);
  }
}

/* Gives false if the system refuses a thread. */
static bool fill_seats(Member *member) {
  Crew *crew = member->crew;
  member->departures = atomic_load(&crew->departures);
  if (member->threads == 1 || crew->process != getpid()) return true;
  /* Workers inherit this mask, so the application's signals go to its own threads. */
  sigset_t all, callers;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &callers);
  bool is_refused = false;
  for (Seat *seat = crew->seats + 1; !is_refused && seat < crew->seats + member->threads; seat++) {
    if (!atomic_compare_exchange_strong(&seat->owner, &(Member *){0}, member)) continue;
    seat->crew = crew;
    if ((is_refused = pthread_create(&seat->thread, 0, work, seat))) atomic_store(&seat->owner, 0);
  }
  pthread_sigmask(SIG_SETMASK, &callers, 0);
  return !is_refused;
}

bool crew_join(Member *member, Crew *crew) {
  if (!crew) {
    Block memory = {0, 0};
    if (!block_reserve(&memory, sizeof *crew)) return false;
    crew = (Crew *)memory.data;
    crew->memory = memory;
    crew->process = getpid();
  }
  member->crew = crew;
  atomic_fetch_add(&crew->members, 1);
  int64_t most = atomic_load(&crew->most_threads);
  while (most < member->threads && !atomic_compare_exchange_weak(&crew->most_threads, &most, member->threads)) {}
  return fill_seats(member);
}

Member *_Atomic const *crew_caller(const Crew *crew) { return &crew->caller; }

void crew_call(Member *member) {
  Crew *crew = member->crew;
  if (member->departures != atomic_load_explicit(&crew->departures, memory_order_relaxed)) fill_seats(member);
  /* Waiting workers read this line, so it is written only when it changes. */
  if (atomic_load(&crew->caller) != member) atomic_store(&crew->caller, member);
  wake(crew);
}

static void dismiss_workers(Member *member) {
  Crew *crew = member->crew;
  Seat *first = crew->seats + 1, *end = crew->seats + atomic_load(&crew->most_threads);
  for (Seat *seat = first; seat < end; seat++)
    if (atomic_load(&seat->owner) == member) atomic_store(&seat->is_dismissed, true);
  atomic_compare_exchange_strong(&crew->caller, &(Member *){member}, 0);
  wake(crew);
  for (Seat *seat = first; seat < end; seat++) {
    if (atomic_load(&seat->owner) == member) {
      /* A busy member keeps a worker for as long as it is the caller. */
      for (; atomic_load(&seat->is_dismissed); sched_yield()) atomic_store(&crew->caller, 0);
      pthread_join(seat->thread, 0);
      atomic_store(&seat->owner, 0);
    }
    while (atomic_load(&seat->helped) == member) sched_yield();
  }
  atomic_fetch_add(&crew->departures, 1);
}

void crew_leave(Member *member) {
  Crew *crew = member->crew;
  if (!crew) return;
  if (member->threads > 1 && crew->process == getpid()) dismiss_workers(member);
  Block memory = crew->memory;
  if (atomic_fetch_sub(&crew->members, 1) == 1) block_release(&memory);
}
