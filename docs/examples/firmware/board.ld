/* A small chip's share of the board's memory, with the weights in an external flash. */
MEMORY {
  FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 64K
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 16K
  EXTERNAL (r) : ORIGIN = 0x21000000, LENGTH = 16M
}

ENTRY(reset)

SECTIONS {
  /* The first rule that matches takes a section, so this one comes before that for all .rodata. */
  .weights : { *(.rodata.modelc.weights) } > EXTERNAL
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .data : ALIGN(4) { data_start = .; *(.data*) . = ALIGN(4); data_end = .; } > RAM AT > FLASH
  .bss : { *(.bss*) . = ALIGN(4); bss_end = .; } > RAM
  data_image = LOADADDR(.data);
  stack_top = ORIGIN(RAM) + LENGTH(RAM);
  ASSERT(stack_top - bss_end >= 2K, "there is too little RAM left for the stack")
}
