/* From a symbol to the name that people know. Text in, text out. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool name_is_mangled(const char *symbol);

/* The length without what compilers append to a clone: .isra.0, .cold, .llvm.123 and so on. */
size_t name_stem_length(const char *symbol);
/* FUNCTION_COLD and FUNCTION_PART, by those endings. */
uint32_t name_clone_flags(const char *symbol);

/* Demangled, without clone endings, return type, ABI tags or Rust's hash. The caller frees it. */
char *name_demangle(const char *symbol, bool parameters);

/* With the escapes in its package's path decoded: yaml%2ev3.Load is yaml.v3.Load. The caller frees
 * it. */
char *name_of_go(const char *symbol);
/* Turns main.(*Box[...]).Get into main.(*Box).Get, in place. Returns whether it changed. */
bool name_drop_go_generics(char *name);

/* Turns Box<int>::get<char> into Box::get, in place. Returns whether it changed. */
bool name_drop_templates(char *name);

/* Whether demangling can produce `word` without its being in the symbol. */
bool name_may_be_implied(const char *word);

/* Whether `name` is `pattern` itself, or matches it as a glob. A NULL pattern matches all. */
bool name_matches(const char *pattern, const char *name);
bool name_is_glob(const char *pattern);
