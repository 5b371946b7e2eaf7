/* Chooses and orders the lines of the current tab. */
#pragma once

#include "tui/top.h"

void lines_list(struct top *top);
void lines_free(struct top *top);
