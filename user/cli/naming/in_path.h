/* Finds a program by its name, in the folders of PATH. */
#pragma once

/* The file that the shell would run for a name without a slash, or NULL. The caller frees it. */
char *in_path_find(const char *name);
