/* The options that fill a `struct selection`. They are also the keys of a preset. */
#pragma once

#include "cli/options.h"

extern const struct option_spec selector_options[];
