/* Where to probe for a USDT note that is at a long nop. */
#pragma once

#include "code/code.h"

/* The nop itself, or the instruction after it, where the registers are the same. Only the site's
 * address and cost mean anything. False if neither is safe. */
bool code_plan_long_nop(const struct code_view *view, uint64_t vaddr, struct code_site *site);
