/* Starts Arm's MPS2 board with the AN386 image, a Cortex-M4, and drives its first serial port. */
#include "board.h"

#include <stdint.h>

#define CPACR (*(volatile uint32_t *)0xe000ed88)
#define UART ((volatile struct { uint32_t data, state, control, interrupts, divider; } *)0x40004000)
enum { SENDING = 1, RECEIVED = 2 };

extern uint32_t data_image[], data_start[], data_end[], bss_end[], stack_top[];
int main(void);

void serial_read(void *data, size_t bytes) {
  for (uint8_t *byte = data; bytes--; *byte++ = (uint8_t)UART->data)
    while (!(UART->state & RECEIVED)) {}
}

void serial_write(const void *data, size_t bytes) {
  for (const uint8_t *byte = data; bytes--; UART->data = *byte++)
    while (UART->state & SENDING) {}
}

static void halt(void) {
  for (;;) __asm__("wfi");
}

void reset(void) {
  /* A library for a core with an FPU uses it for floats, whatever the firmware's own ABI is. */
  CPACR |= 0xf << 20;
  __asm__ volatile("dsb\nisb");
  for (volatile uint32_t *word = data_start; word < bss_end; word++)
    *word = word < data_end ? data_image[word - data_start] : 0;
  UART->divider = 16;
  UART->control = SENDING | RECEIVED;
  /* Drops whatever came before, and says that it listens. */
  (void)UART->data;
  serial_write(">", 1);
  main();
  halt();
}

__attribute__((section(".vectors"), used)) static const void *const vectors[] = {stack_top, reset, halt, halt};
