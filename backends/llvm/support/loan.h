/* The storage that a session lends for outputs. */
#pragma once

#include "block.h"

/* One output's storage. It has two sides, so that a run can read the last result while it writes the next. */
typedef struct Loan {
  Block block;
  int64_t side_bytes;
  /* The side that holds the last result. */
  int64_t side;
  /* Outgrown storage keeps its addresses, so that a pointer to it is never taken for a buffer of the caller's. */
  struct Loan *outgrown;
} Loan;

/* Makes room on both sides. The last result stays readable until `loan_settle`. */
bool loan_reserve(const Heap *heap, Loan *loan, int64_t bytes);

static inline char *loan_side(const Loan *loan, int64_t side) { return loan->block.data + side * loan->side_bytes; }

/* Whether `data` is, or ever was, in the loan's storage. */
bool loan_holds(const Loan *loan, const void *data);

/* Gives back the pages of outgrown storage. */
void loan_settle(const Heap *heap, Loan *loan);

void loan_release(const Heap *heap, Loan *loan);
