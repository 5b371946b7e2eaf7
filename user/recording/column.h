/* Writes the types of docs/recording-format.md to one of a chunk's columns. A tag or a text makes
 * room for the numbers of a record; a longer run of numbers calls reserve(). */
#pragma once

#include "base/mem.h"
#include "recording/format.h"

/* More than the numbers of any one record. */
#define RECORD_ROOM 1024

/* Structure repeats and measurements do not, so apart they compress to half the size. */
struct chunk_column {
    uint8_t *start, *at, *end;
};

static inline size_t column_size(const struct chunk_column *column)
{
    return (size_t)(column->at - column->start);
}

static inline void column_grow(struct chunk_column *column, size_t room)
{
    size_t size = column_size(column), capacity = 2 * (size + room);

    column->start = mem_resize(column->start, capacity, 1);
    column->at = column->start + size;
    column->end = column->start + capacity;
}

static inline void reserve(struct chunk_column *column, size_t size)
{
    if ((size_t)(column->end - column->at) < size + RECORD_ROOM)
        column_grow(column, size + RECORD_ROOM);
}

static inline void put_number(struct chunk_column *column, uint64_t number)
{
    uint8_t *at = column->at;

    for (; number >= 0x80; number >>= 7)
        *at++ = (uint8_t)(number | 0x80);
    *at++ = (uint8_t)number;
    column->at = at;
}

static inline void put_change(struct chunk_column *column, uint64_t *base, uint64_t value)
{
    put_number(column, zigzag(value - *base));
    *base = value;
}

static inline void put_text(struct chunk_column *column, const char *text)
{
    size_t length = text ? strnlen(text, RECORDING_MAX_TEXT) : 0;

    reserve(column, length);
    put_number(column, text ? length + 1 : 0);
    if (text) {
        column->at = mempcpy(column->at, text, length);
        *column->at++ = 0;
    }
}

static inline void put_tag(struct chunk_column *column, unsigned tag)
{
    reserve(column, 0);
    *column->at++ = (uint8_t)tag;
}
