/* Finds out, on our own memory, whether the kernel changes code with one store.
 *
 * No manual promises it: the kernel calls memcpy(), which on many processors is `rep movsb`. One
 * that goes byte by byte nearly always looks whole from another core, unless an interrupt comes in
 * the middle. So the trial has a timer interrupt the writer some hundreds of times. */
#pragma once

#include "linux/remote/remote.h"

typedef bool store_function(int memory, uint64_t address, const uint8_t bytes[REMOTE_STORE_BYTES]);

/* Stores at this offset of a read-only page until another thread has seen `changes` of them, or
 * four times as many have been made. False if one was refused or seen in part. */
bool store_trial_passes(store_function *store, size_t offset, unsigned changes);

/* The verdict on remote_store(). It takes about 30 ms. */
bool store_trial_verdict(void);
