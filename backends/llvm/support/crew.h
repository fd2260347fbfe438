/* Worker threads, which the sessions of any number of libraries may share. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
  MOST_THREADS = 256,
  /* Processors fetch cache lines in pairs. */
  LINE = 128,
};

/* Libraries of different releases meet in one crew. This mark, at the start of a session and followed by the address of
 * its crew, promises the layouts of `Crew` and `Member`, so those never change. It is no valid address, which is what
 * the sessions of the first release start with. */
#define CREW_MARK 0x77657263656c646du

typedef struct Crew Crew;
typedef struct Member Member;

/* One session, as its crew sees it. */
struct Member {
  /* Takes part in the member's work as the thread of this number. It returns soon after there is none, or after
   * another member has called the crew. */
  void (*help)(Member *member, int64_t thread);
  /* It counts the caller. */
  int64_t threads;
  Crew *crew;
  /* How many had left the crew when this member last filled its seats. */
  int64_t departures;
};

/* Enters `crew`, or a new one if that is null, and starts the workers that it lacks for this member. Gives false if the
 * system refuses memory or a thread. */
bool crew_join(Member *member, Crew *crew);

/* Where the crew notes the member that called last. */
Member *_Atomic const *crew_caller(const Crew *crew);

/* Sends the workers to this member's work, which must be visible already. */
void crew_call(Member *member);

/* Returns once no worker uses the member or runs its library's code on its behalf. */
void crew_leave(Member *member);
