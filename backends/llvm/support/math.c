/* What kernels use where a target has no instruction. The functions are exact, and spare the library libm. */
#include "system.h"

static const uint64_t SIGN = (uint64_t)1 << 63, UNIT = (uint64_t)1 << 52, INFINITE = (uint64_t)0x7ff << 52;

/* What a masked load reads where its mask is false. */
_Alignas(256) const char zeros[256] SUPPORT_SYMBOL(zeros) = {0};

/* Moves each of eight 16-bit numbers into the high half of a word. */
#define HIGH(n) -1, -1, 2 * n, 2 * n + 1
_Alignas(32) const int8_t high_halves[32] SUPPORT_SYMBOL(high_halves) = {HIGH(0), HIGH(1), HIGH(2), HIGH(3),
                                                                            HIGH(4), HIGH(5), HIGH(6), HIGH(7)};

typedef union { double value; uint64_t bits; } Double;

/* Gives the significand of a finite magnitude, and leaves its biased exponent. */
static uint64_t unpack(uint64_t magnitude, int64_t *exponent) {
  *exponent = magnitude < UNIT ? 1 : (int64_t)(magnitude >> 52);
  return magnitude - (uint64_t)(*exponent - 1) * UNIT;
}

double fmod(double x, double y) {
  uint64_t bits = (Double){x}.bits, dividend = bits & ~SIGN, divisor = (Double){y}.bits & ~SIGN;
  if (dividend >= INFINITE || divisor > INFINITE || !divisor) return __builtin_nan("");
  if (dividend < divisor) return x;
  int64_t high, low;
  uint64_t modulus = unpack(divisor, &low), rest = unpack(dividend, &high) % modulus;
  /* A significand has 11 spare bits above it. */
  for (int64_t shift; high > low; high -= shift) {
    shift = high - low < 11 ? high - low : 11;
    rest = (rest << shift) % modulus;
  }
  for (; rest < UNIT && low > 1; low--) rest <<= 1;
  return (Double){.bits = (bits & SIGN) | (rest + (uint64_t)(low - 1) * UNIT)}.value;
}

/* From 2^52 up, every double is whole. */
double roundeven(double x) {
  double size = __builtin_fabs(x);
  return size < 0x1p52 ? __builtin_copysign(size + 0x1p52 - 0x1p52, x) : x;
}

double floor(double x) { return roundeven(x) > x ? roundeven(x) - 1 : roundeven(x); }
double ceil(double x) { return -floor(-x); }
double trunc(double x) { return __builtin_copysign(floor(__builtin_fabs(x)), x); }

float fmodf(float x, float y) { return (float)fmod(x, y); }
float roundevenf(float x) { return (float)roundeven(x); }
float floorf(float x) { return (float)floor(x); }
float ceilf(float x) { return (float)ceil(x); }
float truncf(float x) { return (float)trunc(x); }

#ifdef MODELC_NO_SYSTEM
/* Bit by bit, to one past the last, which rounds it: no root lies halfway between two doubles. */
double sqrt(double x) {
  uint64_t bits = (Double){x}.bits, root = 0;
  if (!(bits & ~SIGN) || bits >= INFINITE) return bits > SIGN ? __builtin_nan("") : x;
  int64_t exponent;
  uint64_t rest = unpack(bits, &exponent);
  for (; rest < UNIT; exponent--) rest <<= 1;
  rest <<= exponent & 1 ? 1 : 2;
  for (uint64_t bit = 2 * UNIT; bit; bit >>= 1, rest <<= 1)
    if (root + bit <= rest) rest -= root + bit, root += 2 * bit;
  return (Double){.bits = (root + 2) / 4 + ((uint64_t)((exponent + 1021) >> 1) << 52)}.value;
}

float sqrtf(float x) { return (float)sqrt(x); }
#endif
