/* Grows and frees lent storage. */
#include "loan.h"

#include "libc.h"

bool loan_reserve(const Heap *heap, Loan *loan, int64_t bytes) {
  if (loan->block.data && bytes <= loan->side_bytes) return true;
  /* Doubling keeps the list of outgrown storage short. */
  Loan grown = {.side_bytes = round_up(bytes > 2 * loan->side_bytes ? bytes : 2 * loan->side_bytes + 1, 256)};
  if (loan->block.data && !(grown.outgrown = calloc(1, sizeof(Loan)))) return false;
  if (!heap->reserve(&grown.block, 2 * grown.side_bytes)) {
    free(grown.outgrown);
    return false;
  }
  if (grown.outgrown) *grown.outgrown = *loan;
  *loan = grown;
  return true;
}

bool loan_holds(const Loan *loan, const void *data) {
  for (; loan; loan = loan->outgrown)
    if ((uintptr_t)data - (uintptr_t)loan->block.data < (uintptr_t)loan->block.bytes) return true;
  return false;
}

void loan_settle(const Heap *heap, Loan *loan) {
  for (loan = loan->outgrown; loan && loan->side_bytes; loan = loan->outgrown) {
    heap->discard(&loan->block);
    loan->side_bytes = 0;
  }
}

void loan_release(const Heap *heap, Loan *loan) {
  heap->release(&loan->block);
  if (loan->outgrown) loan_release(heap, loan->outgrown);
  free(loan->outgrown);
}
