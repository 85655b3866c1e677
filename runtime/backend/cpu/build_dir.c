#include "backend/cpu/build_dir.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOG_NAME "compiler.log"

static const char *path_inside(build_dir *build, const char *name)
{
    return arena_format(&build->memory, "%s/%s", build->dir, name);
}

/* Omits variables that would change the result without changing the cache key, or the wording of
 * messages. */
static char **compiler_environment(build_dir *build)
{
    static const char dropped[] =
        " CPATH CPLUS_INCLUDE_PATH DEPENDENCIES_OUTPUT GCC_COLORS LANGUAGE"
        " LC_ALL LD_PRELOAD LD_RUN_PATH TMPDIR ";
    word_list kept = {.memory = &build->memory};
    for (char **entry = environ; entry && *entry; entry++)
        if (!word_listed(dropped, *entry, strcspn(*entry, "=")))
            word_list_add(&kept, *entry);
    word_list_add(&kept, "LC_ALL=C");
    word_list_add(&kept, "TMPDIR=.");
    word_list_add(&kept, NULL);
    return (char **)kept.items;
}

/* No code of ours runs after SIGKILL, and a library may not handle signals. So a shell waits on a
 * pipe that closes when this process dies, then stops the compiler and removes the folder. It has
 * its own process group, so signals sent to ours do not reach it. */
static void start_cleaner(build_dir *build)
{
    static const char script[] = "trap '' HUP INT TERM; read -r line; kill -s TERM 0;"
                                 "for try in 1 2 3; do command -p rm -rf -- \"$1\" && break; done";
    const char *const command[] = {"/bin/sh", "-c", script, "jitsvc-cleaner", build->dir, NULL};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    build->cleaner_fd = ends[1];
    if (posix_spawn(&build->cleaner, command[0], &actions, &attributes, (char *const *)command,
                    compiler_environment(build)) != 0) {
        build->cleaner = 0;
        close(ends[1]);
    }
    close(ends[0]);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
}

static int wait_for(pid_t child)
{
    int ending = 0;
    while (waitpid(child, &ending, 0) < 0 && errno == EINTR)
        continue;
    return ending;
}

static void stop_cleaner(build_dir *build)
{
    if (!build->cleaner)
        return;
    kill(build->cleaner, SIGKILL);
    wait_for(build->cleaner);
    close(build->cleaner_fd);
    build->cleaner = 0;
}

/* The cleaner starts first, or a kill in between would leave the folder. So mkdtemp() cannot be
 * used, and the name has enough random bits never to be another's. Returns an errno, or 0. */
static int make_folder(build_dir *build, const char *parent)
{
    digest name;
    if (getentropy(&name, sizeof name) != 0)
        return errno;
    build->dir =
        arena_format(&build->memory, "%s/" BUILD_DIR_PREFIX "%s", parent, digest_hex(name).text);
    start_cleaner(build);
    if (mkdir(build->dir, 0700) == 0)
        return 0;
    int failure = errno;
    stop_cleaner(build);
    build->dir = NULL;
    return failure;
}

jitsvc_status build_dir_open(build_dir *build, const char *program, jitsvc_error *err)
{
    *build = (build_dir){.command.memory = &build->memory};
    word_list_add(&build->command, program);
    const char *parents[] = {getenv("TMPDIR"), "/tmp", "/dev/shm"};
    for (size_t i = 0; i < COUNT_OF(parents) && !build->dir; i++)
        if (parents[i] && *parents[i])
            errno = make_folder(build, parents[i]);
    return build->dir ? JITSVC_OK
                      : error_errno(err, "/tmp: cannot make a folder to compile in (set TMPDIR)");
}

void build_dir_close(build_dir *build)
{
    if (build->dir)
        dir_remove(build->dir);
    stop_cleaner(build);
    arena_free(&build->memory);
}

jitsvc_status build_dir_write(build_dir *build, const char *name, const void *data, size_t bytes,
                              jitsvc_error *err)
{
    return file_write(path_inside(build, name), data, bytes, err);
}

static int start(build_dir *build, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, build->dir);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, LOG_NAME, O_WRONLY | O_CREAT, 0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);

    /* The compiler waits for children of its own, whatever the host does about SIGCHLD. */
    sigset_t none, reset;
    sigemptyset(&none);
    sigemptyset(&reset);
    sigaddset(&reset, SIGCHLD);
    sigaddset(&reset, SIGTERM);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &reset);
    posix_spawnattr_setpgroup(&attributes, build->cleaner);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              (build->cleaner ? POSIX_SPAWN_SETPGROUP : 0));

    word_list_add(&build->command, NULL);
    int failure = posix_spawn(child, build->command.items[0], &actions, &attributes,
                              (char *const *)build->command.items, compiler_environment(build));
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

jitsvc_status build_dir_run(build_dir *build, const char *product, strbuf *out, strbuf *log,
                            jitsvc_error *err)
{
    if (product) {
        word_list_add(&build->command, "-o");
        word_list_add(&build->command, product);
    }
    pid_t child;
    char text[128];
    int failure = start(build, &child);
    if (failure)
        return error_set(err, JITSVC_ERR_DEVICE, "cannot start %s: %s", build->command.items[0],
                         strerror_r(failure, text, sizeof text));
    /* If the host program reaps children itself, only the output file shows success. */
    int ending = wait_for(child);
    if (WIFSIGNALED(ending))
        return error_set(err, JITSVC_ERR_DEVICE, "%s was stopped by signal %d",
                         build->command.items[0], WTERMSIG(ending));
    if (ending == 0 && product && file_exists(path_inside(build, product)))
        return file_read(path_inside(build, product), SIZE_MAX, out, err);
    jitsvc_status status = file_read(path_inside(build, LOG_NAME), SIZE_MAX, log, err);
    return status == JITSVC_OK ? JITSVC_ERR_PLUGIN : status;
}
