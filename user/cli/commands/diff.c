#include "cli/files/outfile.h"
#include "cli/message.h"
#include "cli/options.h"
#include "output/diff/diff_rule.h"
#include "output/diff/diff_write.h"
#include "recording/recording.h"

#include <errno.h>

enum format {
    FORMAT_TABLE,
    FORMAT_JSON,
};

struct settings {
    struct words rules;
    double noise;
    bool all;
    int format;
    const char *output;
};

struct work {
    struct settings settings;
    VEC(struct diff_rule) rules;
    struct profile *profiles[DIFF_SIDES];
    char *files[DIFF_SIDES];
    struct diff diff;
};

static void work_free(struct work *work)
{
    diff_free(&work->diff);
    for (int side = 0; side < DIFF_SIDES; side++) {
        profile_free(work->profiles[side]);
        free(work->files[side]);
    }
    vec_free(&work->rules);
    vec_free(&work->settings.rules);
}

static int load(struct work *work, enum diff_side side, const char *path, struct error *err)
{
    work->diff.profiles[side] = work->profiles[side] = profile_new(SPLIT_NONE);
    work->diff.files[side] = work->files[side] = text_clean(path);

    struct pairer *pairer = pair_new(profile_observer(work->profiles[side]));
    int status = recording_replay(path, pair_sink(pairer), err);
    pair_free(pairer);
    return status;
}

static int write_result(const struct work *work, struct outfile *out, struct error *err)
{
    int status = outfile_begin(out, err);

    if (status < 0)
        return status;
    if (work->settings.format == FORMAT_JSON)
        diff_write_json(out->file, &work->diff);
    else
        diff_write_table(out->file, &work->diff, work->settings.all);
    return outfile_close(out, err);
}

static int compare(struct work *work, const char *const *paths)
{
    AUTO(outfile_free) struct outfile out = {0};
    struct error err, unjudged = {{0}};

    if (outfile_open(&out, work->settings.output, &err) < 0)
        return message_error("%s", err.text);
    for (int side = 0; side < DIFF_SIDES; side++) {
        if (outfile_is(&out, paths[side]))
            return message_usage(&diff_command, "-o would overwrite the recording %s", paths[side]);
        if (load(work, side, paths[side], &err) < 0)
            return message_error("%s", err.text);
    }
    work->diff.noise = work->settings.noise;
    diff_build(&work->diff);
    vec_each (rule, &work->rules) {
        int status = diff_rule_apply(rule, &work->diff, &err);

        if (status == -EINVAL)
            return message_usage(&diff_command, "%s", err.text);
        if (status < 0)
            unjudged = err;
    }
    if (write_result(work, &out, &err) < 0)
        return message_error("%s", err.text);

    vec_each (warning, &work->diff.warnings)
        message_warning("%s", warning->text);
    vec_each (failure, &work->diff.failures)
        message_note("failed '%s': %s %s", failure->rule, failure->scope->title, failure->reason);
    if (unjudged.text[0])
        return message_error("%s", unjudged.text);
    return work->diff.failures.count ? EXIT_FAILED : EXIT_OK;
}

static int run(int argc, char **argv)
{
    AUTO(work_free) struct work work = {.settings.noise = DIFF_DEFAULT_NOISE};
    AUTO(options_free) struct arguments arguments = {0};
    int status = options_parse(&diff_command, argc, argv, &work.settings, &arguments);

    if (status != OPTIONS_PARSED)
        return status;
    if (arguments.operands.count != DIFF_SIDES)
        return message_usage(&diff_command, "diff takes two recordings, the earlier one first");
    vec_each (text, &work.settings.rules) {
        struct diff_rule rule;
        struct error err;

        if (diff_rule_parse(*text, &rule, &err) < 0)
            return message_usage(&diff_command, "--fail: %s", err.text);
        vec_push(&work.rules, rule);
    }
    return compare(&work, arguments.operands.items);
}

static const char *const formats[] = {"table", "json", NULL};

static const struct option_spec options[] = {
    {"fail", 0, "RULE",
     "Exit with status 1 if a scope breaks the rule: 'p99>10%' (rose by more), 'ipc<5%' (fell by "
     "more), 'mean>+2ms' (rose by more), 'max>20ms' (is above), 'new' or 'vanished'. Add ' in "
     "GLOB' for some scopes only. A change that chance explains breaks no rule. Repeatable.",
     OPTION(option_texts, struct settings, rules)},
    {"noise", 0, "PERCENT", "Call any smaller change noise. The default is 5%.",
     OPTION(option_percent, struct settings, noise)},
    {"all", 'a', NULL, "Show every figure of every scope.",
     OPTION(option_flag, struct settings, all)},
    OPTION_FORMAT(struct settings, format, formats),
    OPTION_OUTPUT(struct settings, output),
    {0},
};

const struct command diff_command = {
    .name = "diff",
    .summary = "compare two recordings",
    .usage = (const char *const[]){"BEFORE AFTER [--fail RULE] [OPTIONS]", NULL},
    .description = "Shows how each scope's calls, times, percentiles and counters changed, and "
                   "which scopes are new or have vanished. With stacks, it shows the branches of "
                   "the tree whose time moved.\n"
                   "A change is 'real' if it is more than the spread of the calls explains, "
                   "'noise' if it is not, 'unsure' if it is large but too few calls show it, "
                   "and 'untested' if there is no spread to judge it by.",
    .groups = (const struct option_group[]){{"Options", options, 0}, {0}},
    .examples =
        (const struct example[]){
            {"scopetop diff main.rec branch.rec", "See what a branch changed."},
            {"scopetop diff main.rec branch.rec --fail 'p99>10%' --fail vanished",
             "Fail a CI job if any scope's p99 rose by over a tenth, or a scope has gone."},
            {0},
        },
    .run = run,
};
