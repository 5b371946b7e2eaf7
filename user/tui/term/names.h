/* Shorter forms of C++ and Rust names. */
#pragma once

/* "map<int, list<int>>::at(int)" becomes "map<…>::at(…)", also within a sentence. The caller frees
 * it. */
char *names_without_arguments(const char *name);
