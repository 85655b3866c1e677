/* The process that does the work: it opens the devices once, and for each round loads the pipeline
 * and runs a thread per lane. */
#include "base/bytes.h"
#include "base/threads.h"
#include "batch/worker/gathering.h"
#include "batch/worker/profile.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* A reference file that takes more of the memory than one part in this is read for each input. */
enum { KEPT_FILE_DIVISOR = 16 };
/* On fewer bytes than this, faster kernels would not save the second that they take to compile. */
enum { QUICK_BELOW_BYTES = 64 << 20 };

typedef struct {
    worker_context context;
    bool tidy;
    int orders_fd;
    reply_pipe replies;
    batch_job bundled; /* holds the engine's bundle */

    input_queue inputs;
    lane_thread **lanes;
    size_t started_count, joined_count;
    bool last_round;
    double began;
} worker;

static void send_reply(worker *w, message_kind kind, const char *text)
{
    reply_send(&w->replies, kind, (reply){0}, text);
}

static void send_warning(void *user, const char *text)
{
    send_reply(user, MESSAGE_WARNING, text);
}

static void send_compiling(void *user, const char *text)
{
    send_reply(user, MESSAGE_COMPILING, text);
}

/* Contexts on one GPU share its memory. */
static void set_memory_budgets(worker_context *context)
{
    size_t count = engine_device_count(context->engine);
    context->host_memory = memory_budget_of(context->host_limits.budget_bytes);
    context->device_limits =
        arena_alloc(&context->job.memory, count * sizeof *context->device_limits);
    context->device_memory =
        arena_alloc(&context->job.memory, count * sizeof *context->device_memory);
    for (size_t i = 0; i < count; i++) {
        const device *dev = engine_device(context->engine, i);
        size_t sharing = 1;
        for (size_t k = 0; k < count; k++)
            sharing += k != i && strcmp(engine_device(context->engine, k)->label, dev->label) == 0;
        context->device_limits[i] =
            device_memory_limits(context->options->memory_bytes, dev->free_bytes / sharing);
        context->device_memory[i] = memory_budget_of(context->device_limits[i].budget_bytes);
    }
}

/* Raises the limit on descriptors as far as a process may, and returns how many inputs that lets be
 * in flight. */
static size_t inputs_within_descriptors(const plan *p)
{
    /* Beside its outputs and reference files an input holds its own and, while it compiles, a pipe
     * and a file. The driver opens more as it goes. */
    enum { INPUT_DESCRIPTORS = 4, SPARE_DESCRIPTORS = 64 };
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        limit.rlim_cur = limit.rlim_max;
    size_t taken = SPARE_DESCRIPTORS,
           each = p->output_count + p->template_count + p->file_count + INPUT_DESCRIPTORS;
    DIR *open_now = opendir("/proc/self/fd");
    while (open_now && readdir(open_now))
        taken++;
    if (open_now)
        closedir(open_now);
    return limit.rlim_cur > taken + each ? (limit.rlim_cur - taken) / each : 1;
}

static jitsvc_status start_lanes(worker *w, const round_order *order, jitsvc_error *err)
{
    worker_context *context = &w->context;
    size_t devices = engine_device_count(context->engine), lanes = threads_available();
    lanes = lanes > devices ? lanes : devices;
    lanes = smaller(lanes, order->input_count);
    size_t most_inputs = inputs_within_descriptors(context->job.plan);
    lanes = smaller(lanes, most_inputs);
    context->shared->lane_count = context->lane_count = smaller(lanes, MAX_LANES);
    context->convoy_inputs = smaller(most_inputs / (lanes ? lanes : 1), CONVOY_MAX_MEMBERS);
    context->input_count = order->input_count;
    context->split = order->input_count < devices;
    set_memory_budgets(context);
    codec_options wanted = {.lane_count = context->lane_count,
                            .input_bytes = order->input_bytes,
                            .profile = context->options->profile,
                            .warnings = context->warnings};
    jitsvc_status status = codec_open(context->engine, &wanted, &context->codec, err);
    if (status != JITSVC_OK)
        return status;
    replies_flush(&w->replies, true);
    w->lanes = arena_alloc(&context->job.memory, context->lane_count * sizeof *w->lanes);
    for (lane_thread *t;
         w->started_count < context->lane_count &&
         (t = lane_thread_start(context, w->started_count, &w->inputs, &w->replies));)
        w->lanes[w->started_count++] = t;
    return w->started_count ? JITSVC_OK : error_errno(err, "cannot start a thread");
}

static void send_ready(worker *w)
{
    const engine *e = w->context.engine;
    strbuf text = {0};
    for (size_t i = 0; i < engine_device_count(e); i++) {
        const device *dev = engine_device(e, i);
        strbuf_printf(&text, "%s%s", i ? ", " : "", dev->label);
        if (dev->kind == BACKEND_CUDA)
            strbuf_printf(&text, " (%s)", dev->name);
    }
    if (*engine_why_cpu(e))
        strbuf_printf(&text, " (%s)", engine_why_cpu(e));
    send_reply(w, MESSAGE_READY, strbuf_text(&text));
    strbuf_free(&text);
}

/* No input may be replaced without the record that the supervisor counts on. */
static jitsvc_status open_journal(worker *w, const char *path, jitsvc_error *err)
{
    const batch_options *options = w->context.options;
    jitsvc_status status = journal_writer_open(path, options->sync, &w->context.journal, err);
    if (status == JITSVC_OK || options->in_place)
        return status;
    send_warning(w, err->message);
    return JITSVC_OK;
}

static jitsvc_status choose_compile(worker *w, const round_order *order, jitsvc_error *err)
{
    const batch_options *options = w->context.options;
    const char *mode = getenv("JITSVC_COMPILE");
    bool quick = mode && strcmp(mode, "quick") == 0;
    if (!mode || !*mode || strcmp(mode, "auto") == 0)
        quick = options->watching || (!options->profile && order->input_bytes < QUICK_BELOW_BYTES);
    else if (!quick && strcmp(mode, "full") != 0)
        return error_set(err, JITSVC_ERR_USAGE,
                         "JITSVC_COMPILE is \"%s\", expected auto, quick or full", mode);
    engine_set_quick(w->context.engine, quick);
    return JITSVC_OK;
}

static void begin_round(worker *w, message *m)
{
    worker_context *context = &w->context;
    round_order order;
    message_take(m, &order, sizeof order);
    const char *tag = message_take_text(m), *journal = message_take_text(m);
    w->last_round = order.last;
    context->attaches_record = order.attaches_record;
    w->began = clock_seconds();

    jitsvc_error err;
    jitsvc_status status = job_open(context->options, &context->job, &err);
    context->host_limits = host_memory_limits(context->options->memory_bytes);
    const char *results_dir = message_take_text(m);
    if (status == JITSVC_OK && (*results_dir || order.sweep != SWEEP_EACH))
        status = job_choose_sweep(&context->job, context->options, order.sweep, results_dir,
                                  order.part, &err);
    if (status == JITSVC_OK)
        status = choose_compile(w, &order, &err);
    if (status == JITSVC_OK)
        status = program_open_within(context->engine, context->job.plan,
                                     context->host_limits.tiled_bytes / KEPT_FILE_DIVISOR + 1,
                                     &context->program, &err);
    if (status == JITSVC_OK) /* afterwards, so that it shows any edit that the program has */
        status = job_fingerprint(&context->job, NULL, &err);
    if (status == JITSVC_OK && !digest_equal(context->job.whole, order.whole)) {
        send_reply(w, MESSAGE_STALE, "");
        return;
    }
    context->tag = arena_string(&context->job.memory, tag);
    context->work_dir = arena_string(&context->job.memory, message_take_text(m));
    if (status == JITSVC_OK && *journal)
        status = open_journal(w, journal, &err);
    if (status == JITSVC_OK && context->job.gathered)
        status = gathering_open(context, &err);
    if (status == JITSVC_OK)
        status = start_lanes(w, &order, &err);
    if (status == JITSVC_OK)
        send_ready(w);
    else
        send_reply(w, MESSAGE_REFUSED, err.message);
}

static void join_lanes(worker *w)
{
    replies_flush(&w->replies, false);
    input_queue_end(&w->inputs);
    while (w->joined_count < w->started_count)
        lane_thread_join(w->lanes[w->joined_count++]);
    input_queue_reset(&w->inputs);
}

static void close_round(worker *w)
{
    worker_context *context = &w->context;
    if (w->tidy || !w->last_round) {
        for (size_t i = 0; i < w->started_count; i++)
            lane_thread_close(w->lanes[i]);
        codec_close(context->codec);
        program_close(context->program);
    }
    gathering_close(context, NULL);
    journal_writer_close(context->journal);
    job_close(&context->job);
    w->started_count = w->joined_count = 0;
    context->codec = NULL;
    context->program = NULL;
    context->journal = NULL;
}

static void end_round(worker *w)
{
    join_lanes(w);
    jitsvc_error err;
    if (gathering_close(&w->context, &err) != JITSVC_OK)
        send_reply(w, MESSAGE_REFUSED, err.message);
    strbuf profile = {0};
    if (w->context.options->profile && w->started_count)
        profile_describe(&w->context, w->lanes, w->started_count, clock_seconds() - w->began,
                         &profile);
    fflush(stdout); /* what kernels printed */
    send_reply(w, MESSAGE_ENDED, strbuf_text(&profile));
    strbuf_free(&profile);
    close_round(w);
}

static bool await_orders(worker *w, inbox *orders)
{
    struct pollfd fd = {.fd = w->orders_fd, .events = POLLIN};
    while (w->started_count > 0 && poll(&fd, 1, 5 * REPLY_DELAY_MS) == 0)
        replies_flush(&w->replies, true);
    return inbox_fill(orders, w->orders_fd) > 0;
}

/* Without an engine, `failure` is the answer to every round. */
static void serve(worker *w, const jitsvc_error *failure)
{
    inbox orders = {0};
    for (bool more = true; more && await_orders(w, &orders);) {
        for (message m; more && inbox_next(&orders, &m);) {
            if (m.kind == MESSAGE_BEGIN && !w->context.engine)
                send_reply(w, MESSAGE_NO_DEVICE, failure->message);
            else if (m.kind == MESSAGE_BEGIN)
                begin_round(w, &m);
            else if (m.kind == MESSAGE_INPUT)
                input_queue_push(&w->inputs, &m);
            else
                end_round(w);
            more = m.kind != MESSAGE_END || !w->last_round;
        }
    }
    strbuf_free(&orders.bytes);
    w->context.shared->stopping = true;
    join_lanes(w);
    close_round(w);
}

static jitsvc_status open_engine(worker *w, jitsvc_error *err)
{
    const batch_options *options = w->context.options;
    jitsvc_status status = JITSVC_OK;
    if (options->bundle_file)
        status = options->loader.open(options->loader.user, &w->bundled, err);
    engine_options wanted = {.devices = options->devices,
                             .keep_dir = options->keep_dir,
                             .sanitize = options->sanitize,
                             .bundle = w->bundled.bundle,
                             .warnings = w->context.warnings,
                             .compiling = {send_compiling, w}};
    return status == JITSVC_OK ? engine_open(&wanted, &w->context.engine, err) : status;
}

/* Also ties this process's life to the supervisor's. */
static jitsvc_status connect_link(worker *w, const char *link, jitsvc_error *err)
{
    int fields[LINK_FIELDS];
    for (int i = 0; i < LINK_FIELDS; i++) {
        char *end;
        fields[i] = (int)strtol(link, &end, 10);
        link = end + (*end == ',');
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "jitsvc");
    if (getppid() == fields[LINK_PARENT])
        w->context.shared = shared_status_attach(
            (shared_status_key){fields[LINK_BOARD_FD], fields[LINK_BOARD_SEGMENT]});
    if (!w->context.shared)
        return error_set(err, JITSVC_ERR_USAGE, "a worker has no supervisor; `run` starts its own");
    for (int i = 0; i <= LINK_BOARD_FD; i++)
        fcntl(fields[i], F_SETFD, FD_CLOEXEC); /* a compiler must not keep the pipes open */
    w->orders_fd = fields[LINK_ORDERS];
    w->replies.fd = fields[LINK_REPLIES];
    return JITSVC_OK;
}

jitsvc_status batch_work(const batch_options *options, const char *link, bool tidy,
                         jitsvc_error *err)
{
    static worker w; /* static, because cleanup at exit can still emit warnings */
    w = (worker){.context = {.options = options, .warnings = {send_warning, &w}},
                 .tidy = tidy,
                 .replies.lock = PTHREAD_MUTEX_INITIALIZER,
                 .inputs = INPUT_QUEUE_EMPTY};
    jitsvc_status status = connect_link(&w, link, err);
    if (status != JITSVC_OK)
        return status;
    jitsvc_error failure = {0};
    open_engine(&w, &failure);
    serve(&w, &failure);
    if (tidy) {
        engine_close(w.context.engine);
        threads_stop();
    }
    if (w.bundled.plan)
        options->loader.close(&w.bundled);
    w.context = (worker_context){
        .warnings = w.context.warnings}; /* so that a leak checker sees what is lost */
    return JITSVC_OK;
}
