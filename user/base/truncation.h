/* A target's files are mapped, and others may cut them short at any time. */
#pragma once

/* From now on, what a mapped file has lost reads as zeroes, in any thread, rather than raising
 * SIGBUS. To a parser that is one more damaged file. */
void truncation_survive(void);
