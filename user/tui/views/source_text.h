/* Lines of a source file, as it is on this machine now. */
#pragma once

#include <stdint.h>

/* Cleaned and without its indentation, or NULL. The caller frees it. */
char *source_text_line(const char *path, uint32_t line);
