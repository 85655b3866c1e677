/* What the prelude tells hooks.cuh under --sanitize, beyond what the compiler does. */
#pragma once

extern "C" {
void jitsvc_cpu_enter(struct jitsvc_cpu_block *, const char *dynamic_shared);
void jitsvc_cpu_begin_thread(unsigned rank);
void jitsvc_cpu_end_thread();
void jitsvc_cpu_barrier(unsigned line);
void jitsvc_cpu_making(int x, int y);
void jitsvc_cpu_lost_nan(const void *at);
void jitsvc_cpu_access(const void *at, size_t bytes, int how);
bool jitsvc_cpu_allows(const void *at, size_t bytes, int how);
}

template <class T>
JITSVC_RETURNS(bool jitsvc_cpu_reads(const T *from, long count),
               jitsvc_cpu_allows(from, count * sizeof(T), JITSVC_CPU_READ))
/* It must come after the other checks, since the next hook takes the stores as done. */
template <class T>
JITSVC_RETURNS(bool jitsvc_cpu_writes(T *to, long count),
               jitsvc_cpu_allows(to, count * sizeof(T), JITSVC_CPU_WRITE))

/* Only what is always_inline loses its hooks here. */
template <class Work>
__attribute__((noinline, no_sanitize("thread"))) void jitsvc_cpu_unchecked(const Work &work)
{
    work();
}

template <class Work>
__forceinline__ void jitsvc_cpu_run(bool allowed, const Work &work)
{
    if (allowed)
        jitsvc_cpu_unchecked(work);
    else
        work();
}

template <size_t Bytes>
__forceinline__ void *jitsvc_cpu_copy_vector(void *to, const void *from)
{
    typedef char vector __attribute__((vector_size(Bytes), aligned(1)));
    *(vector *)to = *(const vector *)from;
    return to;
}

/* The compiler instruments only the copies that it makes into one load and one store. Those are
 * also the faster to check, since a local variable at either end needs no hook. */
__forceinline__ void *jitsvc_cpu_copy(void *to, const void *from, size_t bytes)
{
    if (__builtin_constant_p(bytes) && (bytes == 32 || bytes == 64))
        return bytes == 32 ? jitsvc_cpu_copy_vector<32>(to, from)
                           : jitsvc_cpu_copy_vector<64>(to, from);
    if (!__builtin_constant_p(bytes) || bytes > 8 || (bytes & (bytes - 1))) {
        jitsvc_cpu_access(from, bytes, JITSVC_CPU_READ);
        jitsvc_cpu_access(to, bytes, JITSVC_CPU_WRITE);
    }
    return __builtin_memmove(to, from, bytes);
}

__forceinline__ void *jitsvc_cpu_fill(void *to, int value, size_t bytes)
{
    jitsvc_cpu_access(to, bytes, JITSVC_CPU_WRITE);
    return __builtin_memset(to, value, bytes);
}

#define memcpy jitsvc_cpu_copy
#define memset jitsvc_cpu_fill
#define __builtin_memcpy jitsvc_cpu_copy
#define __builtin_memmove jitsvc_cpu_copy
#define __builtin_memset jitsvc_cpu_fill
