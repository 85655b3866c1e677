/* What code built for --sanitize shares with the host that checks it. This file is both C and C++.
 */
#pragma once

/* Alignment leaves a gap after each __shared__ variable, and tells a __constant__ from others. */
enum { JITSVC_CPU_SHARED_ALIGNMENT = 65536, JITSVC_CPU_CONSTANT_ALIGNMENT = 8192 };

/* An access is a sum of these. */
enum { JITSVC_CPU_READ = 1, JITSVC_CPU_WRITE = 2, JITSVC_CPU_VOLATILE = 4, JITSVC_CPU_ATOMIC = 8 };

/* A stack frame, where there are frame pointers. */
typedef struct jitsvc_cpu_frame {
    const struct jitsvc_cpu_frame *caller;
    const char *returns_to;
} jitsvc_cpu_frame;

/* Memory that the instruction before `code` may use without the host's being asked. */
typedef struct {
    const char *code, *start;
    unsigned long bytes;
    /* NULL, or a byte for each of those: a write sets it, and a read needs it set. */
    unsigned char *written;
} jitsvc_cpu_shortcut;

enum { JITSVC_CPU_SITES = 2048 };

static inline unsigned long jitsvc_cpu_site_of(const char *code)
{
    return (unsigned long)code / 8 % JITSVC_CPU_SITES;
}

typedef struct jitsvc_cpu_checker jitsvc_cpu_checker;

/* But for allows(), the functions that return an int return whether they have found a mistake. */
struct jitsvc_cpu_checker {
    const char *stack_top; /* of the running thread, whose locals are not reported to access() */
    int pixel[2];          /* that a sample service is making; x is -1 at other times */
    /* Whether the address is in memory that a kernel has from malloc(). */
    int (*is_allocated)(const char *at, unsigned long bytes);

    void (*enter)(jitsvc_cpu_checker *, const char *dynamic_shared);
    void (*begin_thread)(jitsvc_cpu_checker *, unsigned rank);
    int (*end_thread)(jitsvc_cpu_checker *);
    int (*access)(jitsvc_cpu_checker *, const char *at, unsigned long bytes, int how,
                  const jitsvc_cpu_frame *);
    /* Makes the access and returns true if no part of it can be a finding; else does nothing. With
     * a `how` of 0, it says whether any access at all would go unrecorded. */
    int (*allows)(jitsvc_cpu_checker *, const char *at, unsigned long bytes, int how,
                  const jitsvc_cpu_frame *);
    int (*barrier)(jitsvc_cpu_checker *, unsigned line, const jitsvc_cpu_frame *);
    void (*fence)(jitsvc_cpu_checker *);
    /* These two are always mistakes. An `alignment` of 0 means that `at` is outside its array. */
    void (*bad_index)(jitsvc_cpu_checker *, long index, const char *array_type,
                      const jitsvc_cpu_frame *);
    void (*bad_address)(jitsvc_cpu_checker *, const char *at, int how, const char *type,
                        unsigned alignment, const jitsvc_cpu_frame *);
    /* A NaN is about to be stored as an integer at this place in an image. */
    void (*lost_nan)(jitsvc_cpu_checker *, const char *at, const jitsvc_cpu_frame *);

    jitsvc_cpu_shortcut shortcuts[JITSVC_CPU_SITES];
};
