/* Asks the processor for its features. */
#include "machine.h"

#include "system.h"

#ifdef __x86_64__
static uint32_t cpuid(int64_t leaf, int64_t subleaf, int64_t word) {
  uint32_t words[4];
  __asm__("cpuid" : "=a"(words[0]), "=b"(words[1]), "=c"(words[2]), "=d"(words[3]) : "a"(leaf), "c"(subleaf));
  return words[word];
}

static uint32_t saved_state(void) {
  uint32_t low = 0, high;
  bool has_xgetbv = cpuid(1, 0, 2) >> 27 & 1;
  if (has_xgetbv) __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

bool machine_has(const Feature *feature) {
  /* A leaf past the last gives another leaf's answer. */
  if (cpuid(feature->leaf & 0x80000000, 0, 0) < feature->leaf) return false;
  if (feature->saved_state && (saved_state() & feature->saved_state) != feature->saved_state) return false;
  enum { TILE_DATA = 1 << 18 };
  bool is_present = cpuid(feature->leaf, feature->subleaf, feature->word) >> feature->bit & 1;
  return is_present && (!(feature->saved_state & TILE_DATA) || system_permit_tiles());
}
#else
bool machine_has(const Feature *feature) { return system_has(feature->leaf, feature->bit); }
#endif
