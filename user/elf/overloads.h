/* Which C++ functions share their name with another, found without demangling them all. Serves
 * binary_function_name(). */
#pragma once

struct overloads;

struct overloads *overloads_new(void);
void overloads_free(struct overloads *overloads);
