/* The rules of `diff --fail`: "p99>10%", "ipc<5%", "max>20ms in db:*", "new" (docs/diff.md). */
#pragma once

#include "base/error.h"
#include "output/diff/diff.h"

enum rule_kind {
    RULE_SHARE, /* moved by more than a share of what it was */
    RULE_DELTA, /* moved by more than an amount */
    RULE_LIMIT, /* is past a value, whatever it was */
    RULE_NEW,
    RULE_VANISHED,
};

struct diff_rule {
    const char *text;
    enum rule_kind kind;
    char column[128];
    bool below, or_equal;
    bool is_duration;
    double amount;       /* negative for a fall */
    const char *pattern; /* of the scopes, inside `text`; NULL for all */
};

/* `text` must outlive the rule. A counter's name is not checked until diff_rule_apply(). */
int diff_rule_parse(const char *text, struct diff_rule *rule, struct error *err);

/* Adds to diff->failures. A gate must not pass by accident, so it is an error if the rule's figure
 * does not exist (-EINVAL) or if no scope could be judged by it (-ENODATA). */
int diff_rule_apply(const struct diff_rule *rule, struct diff *diff, struct error *err);
