/* The probe points that a file was built with: USDT notes, and the markers of <scopetop.h>. */
#pragma once

#include "elf/binary.h"
#include "elf/notes/markers.h"
#include "elf/notes/usdt.h"

/* Those that are at a nop in the file's code. Valid as long as the binary. */
const struct usdt_notes *binary_usdt_notes(struct binary *binary);

/* Whether the note is itself at a nop of 5 or 10 bytes, which is not always safe to probe. */
bool binary_is_on_long_nop(const struct binary *binary, const struct usdt_note *note);

/* Whether a 10-byte nop follows the note's own. Newer kernels turn a probe there into a call,
 * and refuse it if the nop runs on into the next page, so such a one does not count. */
bool binary_has_long_nop(const struct binary *binary, const struct usdt_note *note);

/* Fails unless the note's semaphore is where the kernel can raise it. */
bool binary_semaphore_offset(const struct binary *binary, const struct usdt_note *note,
                             uint64_t *file_offset);

/* Whether a byte of the file is mapped at a lower address too, and there also writable or also not.
 * That is so in lld's files. */
bool binary_maps_twice(const struct binary *binary, uint64_t file_offset, uint64_t page_bytes);

/* Free with vec_free(&markers.sites). */
struct markers binary_read_markers(struct binary *binary);
