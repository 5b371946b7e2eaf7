/* The reader of recordings, with the pairer and the profile behind it. An input is read as a file.
 * Since no mutation passes a checksum, it is also cut into payloads, which get sound chunks. */
#include "fuzz.h"
#include "profile/profile.h"
#include "profile/stacks/findings.h"
#include "profile/stacks/tree.h"
#include "recording/recording.h"
#include "recording/writer.h"

#include <sys/mman.h>
#include <zstd.h>

#define SEPARATOR "\xfe\xfd"

struct checker {
    struct event_sink next;
    bool started, stopped;
    uint32_t scopes;
};

static void check(void *context, const struct event *event)
{
    struct checker *checker = context;

    REQUIRE(!checker->stopped && checker->started == (event->type != EVENT_START));
    REQUIRE(event->type != EVENT_SCOPE || event->scope == checker->scopes);
    checker->scopes += event->type == EVENT_SCOPE;
    checker->started = true;
    checker->stopped = event->type == EVENT_STOP;
    event_put(&checker->next, event);
}

static void look_at_stacks(const struct profile *profile)
{
    struct findings findings = findings_of(profile);
    struct stack_tree *tree = stack_tree_new(&(struct tree_shape){.kernel = true});

    REQUIRE(stack_tree_update(tree, profile));
    vec_each (row, &profile->rows)
        if ((*row)->slowest_count)
            free(findings_explain_call(profile, *row, (*row)->slowest));
    stack_tree_free(tree);
    findings_free(&findings);
}

static void replay(FILE *file)
{
    struct recording *recording;
    struct error err;

    if (!file || recording_open_stream(file, "input", &recording, &err))
        return;

    struct profile *profile = profile_new(SPLIT_THREAD);
    struct pairer *pairer = pair_new(profile_observer(profile));
    struct checker checker = {.next = pair_sink(pairer)};
    while (recording_step(recording, (struct event_sink){.put = check, .context = &checker}))
        continue;
    REQUIRE(checker.stopped);
    look_at_stacks(profile);
    recording_close(recording);
    pair_free(pairer);
    profile_free(profile);
}

static void add_chunk(struct recording_writer *writer, const uint8_t *payload, size_t size)
{
    AUTO_FREE void *frame = mem_alloc(ZSTD_compressBound(size), 1);

    size = ZSTD_compress(frame, ZSTD_compressBound(size), payload, size, 1);
    recording_writer_splice(writer, &(struct chunk){.frame = frame, .size = size, .hits = 9});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = memfd_create("recording", MFD_CLOEXEC);
    struct recording_writer *writer = recording_writer_new(fd, "input");

    for (const uint8_t *at = data, *end = data + size; at < end;) {
        const uint8_t *next = memmem(at, (size_t)(end - at), SEPARATOR, strlen(SEPARATOR));

        add_chunk(writer, at, (size_t)((next ? next : end) - at));
        at = next ? next + strlen(SEPARATOR) : end;
    }
    recording_writer_free(writer);
    lseek(fd, 0, SEEK_SET);
    replay(fdopen(fd, "r"));
    replay(fmemopen((void *)data, size, "r"));
    return 0;
}
