/* Text for people. What comes from a target is raw bytes until it passes text_clean(). */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* A short formatted value, returned by value: printf("%s", text_duration(ns).text). */
struct short_text {
    char text[32];
};

/* A copy that is valid UTF-8 and inert in a terminal: control characters, bidirectional overrides
 * and invalid bytes become \xNN. The caller frees it. */
char *text_clean(const char *raw);

/* Three significant digits: "812 ns", "1.25 µs", "40.0 ms", "3.00 s". */
struct short_text text_duration(double ns);

/* With thousands separators: "1,234,567". */
struct short_text text_count(uint64_t count);
