/* The CPU as a device: its memory is the host's, its modules are shared objects, and work is done
 * at once, on all idle cores. */
#include "backend/common.h"

#include "backend/cpu/block_scheduler.h"
#include "backend/cpu/checked_launch.h"
#include "backend/cpu/fft.h"
#include "backend/cpu/guarded.h"
#include "base/cgroup.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/threads.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { TASKS_PER_CORE = 16, PAGE_BYTES = 4096, PAGED_FROM_BYTES = 4 << 20 };

typedef struct {
    device base;
    pthread_mutex_t lock; /* for the idle schedulers, and for setting the fault */
    block_scheduler **idle;
    size_t idle_count, scheduler_count;
    atomic_bool faulted;
    jitsvc_error fault;
} cpu_device;

typedef struct {
    cpu_fft_cache fft;
} cpu_queue;

typedef struct {
    double seconds;
} cpu_event;

typedef struct {
    void *library;
    int fd; /* the loader knows a library by its path, so this stays taken while it is loaded */
    module_map *map; /* on a device that sanitizes */
} cpu_module;

/* The loader has a lock of its own, but ThreadSanitizer cannot see it, and would take a module that
 * lands where another was for a race with it. */
static pthread_mutex_t loader_lock = PTHREAD_MUTEX_INITIALIZER;

static jitsvc_status cpu_health(device *dev, jitsvc_error *err)
{
    cpu_device *cpu = (cpu_device *)dev;
    return cpu->faulted ? error_set(err, JITSVC_ERR_FAULT, "%s", cpu->fault.message) : JITSVC_OK;
}

static void cpu_close(device *dev)
{
    cpu_device *cpu = (cpu_device *)dev;
    if (!cpu)
        return;
    for (size_t i = 0; i < cpu->idle_count; i++)
        block_scheduler_free(cpu->idle[i]);
    free(cpu->idle);
    pthread_mutex_destroy(&cpu->lock);
    free(cpu);
}

static jitsvc_status cpu_alloc(device *dev, size_t bytes, void **out, jitsvc_error *err)
{
    *out = NULL;
    jitsvc_status status = cpu_health(dev, err);
    if (status != JITSVC_OK)
        return status;
    if ((dev->guards_memory || dev->sanitizes) && bytes <= dev->memory_bytes &&
        (*out = guarded_alloc(bytes + ALLOC_SLACK_BYTES)))
        return JITSVC_OK;
    /* Linux would grant more than there is, and kill the process for using it. */
    size_t alignment = bytes >= PAGED_FROM_BYTES ? PAGE_BYTES : ALLOC_ALIGN_BYTES;
    if (bytes > dev->memory_bytes || posix_memalign(out, alignment, bytes + ALLOC_SLACK_BYTES)) {
        size_t free_bytes = (size_t)sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
        return device_out_of_memory(
            dev, bytes, free_bytes < dev->memory_bytes ? free_bytes : dev->memory_bytes, err);
    }
    mem_prefer_huge(*out, bytes);
    return JITSVC_OK;
}

static void cpu_free(device *dev, void *memory)
{
    (void)dev;
    if (!guarded_free(memory))
        free(memory);
}

static jitsvc_status cpu_queue_open(device *dev, void *const *stream, device_queue **out,
                                    jitsvc_error *err)
{
    (void)stream;
    jitsvc_status status = cpu_health(dev, err);
    *out = status == JITSVC_OK ? mem_alloc(sizeof(cpu_queue)) : NULL;
    return status;
}

static void cpu_queue_close(device *dev, device_queue *queue)
{
    (void)dev;
    if (queue)
        cpu_fft_clear(&((cpu_queue *)queue)->fft);
    free(queue);
}

static jitsvc_status cpu_wait(device *dev, device_queue *queue, jitsvc_error *err)
{
    (void)queue;
    return cpu_health(dev, err);
}

static jitsvc_status cpu_copy(device *dev, device_queue *queue, void *to, const void *from,
                              size_t bytes, jitsvc_error *err)
{
    jitsvc_status status = cpu_wait(dev, queue, err);
    if (status == JITSVC_OK && bytes > 0)
        memmove(to, from, bytes);
    return status;
}

static jitsvc_status cpu_zero(device *dev, device_queue *queue, void *to, size_t bytes,
                              jitsvc_error *err)
{
    jitsvc_status status = cpu_wait(dev, queue, err);
    if (status == JITSVC_OK && bytes > 0)
        memset(to, 0, bytes);
    return status;
}

static block_scheduler *take_scheduler(cpu_device *cpu)
{
    pthread_mutex_lock(&cpu->lock);
    block_scheduler *s = cpu->idle_count > 0 ? cpu->idle[--cpu->idle_count] : NULL;
    if (!s)
        (void)PUSH(NULL, cpu->idle, cpu->scheduler_count); /* reserves its place in the idle list */
    pthread_mutex_unlock(&cpu->lock);
    return s ? s : block_scheduler_new();
}

typedef struct {
    cpu_device *cpu;
    launch_desc launch;
    checked_launch *checked; /* or NULL */
    uint64_t block_count, blocks_per_task;
    _Atomic jitsvc_status status;
    jitsvc_error *err;
} launch_job;

static void launch_task(void *user, size_t task)
{
    launch_job *job = user;
    cpu_device *cpu = job->cpu;
    uint64_t first = task * job->blocks_per_task, end = first + job->blocks_per_task;
    if (job->status != JITSVC_OK ||
        (job->checked && checked_launch_failed_before(job->checked, first)))
        return;
    jitsvc_error err;
    block_scheduler *s = take_scheduler(cpu);
    jitsvc_status status =
        block_scheduler_run(s, (cpu_entry *)job->launch.kernel, &job->launch, job->checked, first,
                            end < job->block_count ? end : job->block_count, &err);
    pthread_mutex_lock(&cpu->lock);
    cpu->idle[cpu->idle_count++] = s;
    if (status != JITSVC_OK && status != JITSVC_ERR_RANGE && job->status == JITSVC_OK)
        job->status = error_set(job->err, status, "%s", err.message);
    if (status == JITSVC_ERR_FAULT && !cpu->faulted) {
        cpu->fault = err;
        cpu->faulted = true;
    }
    pthread_mutex_unlock(&cpu->lock);
}

static jitsvc_status cpu_launch(device *dev, device_queue *queue, const launch_desc *launch,
                                jitsvc_error *err)
{
    static const launch_limits limits = {
        {INT32_MAX, INT32_MAX, UINT16_MAX}, BLOCK_MAX_THREADS, JITSVC_CPU_SHARED_BYTES};
    jitsvc_status status = cpu_wait(dev, queue, err);
    if (status == JITSVC_OK)
        status = launch_check(dev, launch, &limits, err);
    if (status != JITSVC_OK || launch_is_empty(launch))
        return status;
    /* The kernel may expect stricter alignment than the caller's struct has. */
    _Alignas(64) char args[LAUNCH_MAX_ARGS_BYTES];
    if (launch->args_bytes > 0)
        memcpy(args, launch->args, launch->args_bytes);
    launch_job job = {.cpu = (cpu_device *)dev, .launch = *launch, .err = err};
    job.launch.args = args;
    if (__builtin_mul_overflow(launch->grid[0] * launch->grid[1], launch->grid[2],
                               &job.block_count))
        return error_set(err, JITSVC_ERR_LIMIT, "the grid has more than 2^64 blocks");
    job.blocks_per_task = job.block_count / ((uint64_t)threads_available() * TASKS_PER_CORE) + 1;
    if (launch->checks)
        status = checked_launch_open(&job.launch, ((cpu_module *)launch->checks->module)->map,
                                     &job.checked, err);
    if (status == JITSVC_OK)
        parallel_for((job.block_count - 1) / job.blocks_per_task + 1, launch_task, &job);
    if (job.checked)
        status = checked_launch_close(job.checked, job.status == JITSVC_OK ? err : NULL);
    return job.status == JITSVC_OK ? status : job.status;
}

static jitsvc_status cpu_transform(device *dev, device_queue *queue, const fft_desc *fft,
                                   jitsvc_error *err)
{
    jitsvc_status status = cpu_health(dev, err);
    return status == JITSVC_OK ? cpu_fft(&((cpu_queue *)queue)->fft, fft, err) : status;
}

static jitsvc_status cpu_event_open(device *dev, bool timed, device_event **out, jitsvc_error *err)
{
    (void)timed;
    jitsvc_status status = cpu_health(dev, err);
    *out = status == JITSVC_OK ? mem_alloc(sizeof(cpu_event)) : NULL;
    return status;
}

static void cpu_event_close(device *dev, device_event *event)
{
    cpu_free(dev, event);
}

static jitsvc_status cpu_event_record(device *dev, device_queue *queue, device_event *event,
                                      jitsvc_error *err)
{
    ((cpu_event *)event)->seconds = clock_seconds();
    return cpu_wait(dev, queue, err);
}

static jitsvc_status cpu_event_wait(device *dev, device_event *event, jitsvc_error *err)
{
    (void)event;
    return cpu_health(dev, err);
}

static jitsvc_status cpu_event_seconds(device *dev, device_event *from, device_event *to,
                                       double *out, jitsvc_error *err)
{
    *out = ((cpu_event *)to)->seconds - ((cpu_event *)from)->seconds;
    return cpu_health(dev, err);
}

static void cpu_unload(device *dev, device_module *module)
{
    (void)dev;
    cpu_module *m = (cpu_module *)module;
    if (!m)
        return;
    pthread_mutex_lock(&loader_lock);
    if (m->library)
        dlclose(m->library);
    pthread_mutex_unlock(&loader_lock);
    if (m->fd >= 0)
        close(m->fd);
    module_map_free(m->map);
    free(m);
}

/* The loader still knows a library that could not be unloaded by its closed descriptor's path, so
 * this looks for a descriptor whose path is unused. */
static void *open_library(int *fd)
{
    while (*fd >= 0) {
        char path[32];
        snprintf(path, sizeof path, "/proc/self/fd/%d", *fd);
        void *stale = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
        if (!stale)
            return dlopen(path, RTLD_NOW | RTLD_LOCAL);
        dlclose(stale);
        int next = fcntl(*fd, F_DUPFD_CLOEXEC, *fd + 1);
        close(*fd);
        *fd = next;
    }
    return NULL;
}

static jitsvc_status cpu_load(device *dev, const void *code, size_t bytes, device_module **out,
                              jitsvc_error *err)
{
    *out = NULL;
    jitsvc_status status = cpu_health(dev, err);
    if (status != JITSVC_OK)
        return status;
    cpu_module *m = mem_alloc(sizeof *m);
    m->fd = memfd_create("jitsvc-module", MFD_CLOEXEC);
    status = m->fd < 0 ? error_errno(err, "cannot make a file in memory for compiled code")
                       : fd_write_at(m->fd, "compiled code", code, bytes, 0, err);
    pthread_mutex_lock(&loader_lock);
    if (status == JITSVC_OK)
        m->library = open_library(&m->fd);
    pthread_mutex_unlock(&loader_lock);
    if (status == JITSVC_OK && !m->library)
        status = error_set(err, JITSVC_ERR_DEVICE, "cannot load compiled code: %s",
                           m->fd < 0 ? "too many open files" : dlerror());
    if (status == JITSVC_OK && dev->sanitizes)
        m->map = module_map_new(m->library, code, bytes);
    if (status == JITSVC_OK)
        *out = (device_module *)m;
    else
        cpu_unload(dev, (device_module *)m);
    return status;
}

static jitsvc_status cpu_variable(device *dev, device_module *module, const char *symbol,
                                  void **out, jitsvc_error *err)
{
    *out = dlsym(((cpu_module *)module)->library, symbol);
    /* dlsym() also searches the libraries that the module needs, and libm has a `gamma`. */
    Dl_info info;
    void *owner = NULL, *own = NULL;
    if (*out && dladdr1(*out, &info, &owner, RTLD_DL_LINKMAP) &&
        dlinfo(((cpu_module *)module)->library, RTLD_DI_LINKMAP, (void *)&own) == 0 && owner == own)
        return cpu_health(dev, err);
    *out = NULL;
    return error_set(err, JITSVC_ERR_NOT_FOUND, "%s: the module has no %s", dev->label, symbol);
}

static jitsvc_status cpu_kernel(device *dev, device_module *module, const char *name,
                                device_kernel **out, jitsvc_error *err)
{
    void *address;
    jitsvc_status status = cpu_variable(dev, module, name, &address, err);
    *out = address;
    return status;
}

static int cpu_registers(device *dev, device_kernel *kernel)
{
    (void)dev, (void)kernel;
    return 0;
}

static jitsvc_status cpu_texture(device *dev, device_queue *queue, const texture_desc *texture,
                                 uint64_t *out, jitsvc_error *err)
{
    (void)dev, (void)queue, (void)err;
    texture_desc *kept = (texture_desc *)texture->texels - 1;
    *kept = *texture;
    *out = (uintptr_t)kept;
    return JITSVC_OK;
}

static const backend_ops cpu_ops = {
    .close = cpu_close,
    .health = cpu_health,
    .fence = cpu_health,
    .alloc = cpu_alloc,
    .free = cpu_free,
    .host_alloc = cpu_alloc,
    .host_free = cpu_free,
    .queue_open = cpu_queue_open,
    .queue_close = cpu_queue_close,
    .wait = cpu_wait,
    .upload = cpu_copy,
    .download = cpu_copy,
    .copy = cpu_copy,
    .zero = cpu_zero,
    .launch = cpu_launch,
    .fft = cpu_transform,
    .texture = cpu_texture,
    .event_open = cpu_event_open,
    .event_close = cpu_event_close,
    .event_record = cpu_event_record,
    .event_wait = cpu_event_wait,
    .event_seconds = cpu_event_seconds,
    .load = cpu_load,
    .unload = cpu_unload,
    .kernel = cpu_kernel,
    .registers = cpu_registers,
    .variable = cpu_variable,
};

device *cpu_device_open(void)
{
    cpu_device *cpu = mem_alloc(sizeof *cpu);
    cpu->base = (device){.ops = &cpu_ops,
                         .kind = BACKEND_CPU,
                         .processors = threads_available(),
                         .memory_bytes = cgroup_memory_bytes(),
                         .label = "cpu"};
    snprintf(cpu->base.name, sizeof cpu->base.name, "%d core%s", cpu->base.processors,
             cpu->base.processors == 1 ? "" : "s");
    pthread_mutex_init(&cpu->lock, NULL);
    return &cpu->base;
}
