/* The library exports each `support_` function as its namesake in modelc.h. */
#pragma once

#include "modelc.h"
#include "system.h"

/* Passes a status other than MODELC_OK on. */
#define TRY(attempt)             \
  do {                           \
    int32_t status = (attempt);  \
    if (status) return status;   \
  } while (0)

__typeof__(modelc_describe) support_describe SUPPORT_SYMBOL(describe);
__typeof__(modelc_create) support_create SUPPORT_SYMBOL(create);
__typeof__(modelc_run) support_run SUPPORT_SYMBOL(run);
__typeof__(modelc_reset) support_reset SUPPORT_SYMBOL(reset);
__typeof__(modelc_error) support_error SUPPORT_SYMBOL(error);
__typeof__(modelc_destroy) support_destroy SUPPORT_SYMBOL(destroy);
