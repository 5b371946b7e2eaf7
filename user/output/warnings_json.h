/* The `diagnostics` of a JSON document, which have one form in every command (docs/warnings.md). */
#pragma once

#include "stream/diagnostic.h"

#include <jansson.h>

/* One entry. `text` must have been cleaned. */
json_t *warnings_json_entry(enum diagnostic code, const char *text);
json_t *warnings_json_array(const struct warning_list *warnings);
