#include "base/clock.h"
#include "cli/message.h"
#include "cli/trace.h"
#include "output/prometheus/http_server.h"

struct serve_run {
    struct trace_request trace;
    struct listen_address address;

    struct http_server *server;
    struct profile *profile;
    struct pairer *pairer;
};

static int parse_address(const struct option_spec *spec, void *field, const char *text,
                         struct error *err)
{
    (void)spec;
    return http_server_parse_address(text, field, err);
}

static const struct option_type address_type = {.parse = parse_address};

static const struct option_spec serve_options[] = {
    {"listen", 0, "HOST:PORT",
     "Where to serve; 127.0.0.1:" HTTP_SERVER_DEFAULT_PORT
     " by default. Without a HOST it is loopback; 0.0.0.0 is every address, for anyone who can "
     "reach it. Port 0 takes a free one.",
     OPTION(address_type, struct serve_run, address)},
    {0},
};

static void serve_free(struct serve_run *run)
{
    http_server_free(run->server);
    if (run->pairer) {
        pair_free(run->pairer);
        profile_free(run->profile);
    }
    request_free(&run->trace);
}

static int start_serving(void *context, struct session *session, struct error *err)
{
    struct serve_run *run = context;
    bool stacks = session_status(session).stacks;
    int code = http_server_start(run->server, stacks, err);

    if (code == 0)
        message_note("serving %s%s", http_server_url(run->server),
                     stacks ? " and /debug/pprof/profile" : "");
    return code;
}

static int publish(void *context, struct session *session, struct error *err)
{
    struct serve_run *run = context;
    uint64_t now_ns = clock_now_ns();

    (void)err;
    if (http_server_is_due(run->server, now_ns)) {
        /* The request may have come after the last drain began. */
        session_drain(session);
        profile_settle(run->profile);
        http_server_publish(run->server, run->profile, session_status(session).processes, now_ns);
    }
    http_server_feed(run->server, run->profile);
    return 0;
}

static int stop_serving(void *context, struct error *err)
{
    struct serve_run *run = context;

    (void)err;
    http_server_free(run->server);
    run->server = NULL;
    return 0;
}

static int run_serve(int argc, char **argv)
{
    AUTO(serve_free) struct serve_run run = {.address = {"127.0.0.1", HTTP_SERVER_DEFAULT_PORT}};
    AUTO(options_free) struct arguments arguments = {0};
    int status = options_parse(&serve_command, argc, argv, &run, &arguments);
    struct error err;

    if (status == OPTIONS_PARSED)
        status = request_finish(&run.trace, &serve_command, &arguments);
    if (status != OPTIONS_PARSED)
        return status;
    if (run.trace.sample_hz && run.trace.no_stacks)
        message_warning("--sample: without stacks, no sample is exported; leave out --no-stacks");
    if (http_server_open(&run.address, &run.server, &err) < 0)
        return message_error("%s", err.text);

    run.profile = profile_new(SPLIT_NONE);
    run.pairer = pair_new(profile_observer(run.profile));
    return trace_run(&run.trace,
                     &(struct trace_hooks){pair_sink(run.pairer), &run, start_serving, publish,
                                           .report = stop_serving, .profile = run.profile});
}

const struct command serve_command = {
    .name = "serve",
    .summary = "export the figures to Prometheus, and profiles to pprof",
    .usage = (const char *const[]){"-p PID [OPTIONS]", "--cgroup PATH [OPTIONS]",
                                   "[OPTIONS] -- COMMAND [ARGS]", NULL},
    .description = "Traces as stat does, and serves each scope's duration histogram, times and "
                   "counters at /metrics. With --stacks it also serves pprof profiles, at "
                   "/debug/pprof/profile?seconds=N. "
                   "With --cgroup it follows a service across restarts.\n"
                   "There is no authentication, and labels hold the values that --by captures.",
    .groups =
        (const struct option_group[]){
            TRACE_GROUPS(struct serve_run, trace),
            {"Serving", serve_options, 0},
            {0},
        },
    .examples =
        (const struct example[]){
            {"scopetop serve -p 1234 -f 'handle_*'", "Serve on loopback."},
            {"scopetop serve --cgroup /sys/fs/cgroup/system.slice/app.service --listen "
             "0.0.0.0:" HTTP_SERVER_DEFAULT_PORT,
             "Serve a service's markers to the network."},
            {"scopetop serve -p 1234 --stacks",
             "Let 'go tool pprof' or a continuous profiler collect from any program."},
            {0},
        },
    .run = run_serve,
};
