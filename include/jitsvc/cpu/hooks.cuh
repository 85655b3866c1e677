/* What GCC's instrumentation calls under --sanitize, in place of its own sanitizers' libraries.
 * This is compiled by itself, without instrumentation, and each module has a private copy. */
#include "jitsvc/cpu/block.cuh"

using address = unsigned long;

extern "C" void *__real_malloc(address);
extern "C" void __real_free(void *);

namespace jitsvc::hooks
{
namespace
{

constexpr int read = JITSVC_CPU_READ, write = JITSVC_CPU_WRITE, atomic = JITSVC_CPU_ATOMIC;

alignas(JITSVC_CPU_SHARED_ALIGNMENT) thread_local struct {
    jitsvc_cpu_block *block;
    jitsvc_cpu_checker *checker;
} current;

/* Sections are sorted by alignment, so these leave a gap after the last __constant__. */
#define SPACER alignas(JITSVC_CPU_CONSTANT_ALIGNMENT) __attribute__((used, retain))
SPACER char after_zeros, after_data = 1;
SPACER const char after_const = 1;

#define FRAME ((const jitsvc_cpu_frame *)__builtin_frame_address(0))

void stop()
{
    current.block->fault(current.block, 0, nullptr);
}

#define INLINE __attribute__((always_inline)) inline

INLINE bool lies_between(const volatile void *at, const void *low, const void *high)
{
    return (address)at - (address)low < (address)high - (address)low;
}

INLINE bool takes_shortcut(const jitsvc_cpu_shortcut &s, address at, address bytes, int how)
{
    address offset = at - (address)s.start;
    if (offset >= s.bytes || bytes > s.bytes - offset)
        return false;
    if (!s.written || how != write)
        return !s.written || (how == read && s.written[offset]);
    __builtin_memset(s.written + offset, 1, bytes);
    return true;
}

__attribute__((noinline)) void ask(const volatile void *at, address bytes, int how,
                                   const jitsvc_cpu_frame *frame)
{
    if (current.checker->access(current.checker, (const char *)at, bytes, how, frame))
        stop();
}

/* Most accesses are to the caller's own frame, which shows without thread-local storage. */
INLINE void access(const volatile void *at, address bytes, int how)
{
    if (__builtin_expect(lies_between(at, FRAME, FRAME->caller), true))
        return;
    jitsvc_cpu_checker *c = current.checker;
    if (!c || lies_between(at, FRAME, c->stack_top))
        return;
    const jitsvc_cpu_shortcut &s = c->shortcuts[jitsvc_cpu_site_of(FRAME->returns_to)];
    if (s.code != FRAME->returns_to || !takes_shortcut(s, (address)at, bytes, how))
        ask(at, bytes, how, FRAME);
}

struct alignas(16) allocation {
    allocation *next;
    address bytes;
} * allocations;

struct heap_lock {
    static inline bool taken;
    heap_lock()
    {
        while (__atomic_test_and_set(&taken, __ATOMIC_ACQUIRE))
            continue;
    }
    ~heap_lock()
    {
        __atomic_clear(&taken, __ATOMIC_RELEASE);
    }
};

int is_allocated(const char *at, address bytes)
{
    heap_lock held;
    for (const allocation *a = allocations; a; a = a->next)
        if (at >= (const char *)(a + 1) && at + bytes <= (const char *)(a + 1) + a->bytes)
            return true;
    return false;
}

/* As UndefinedBehaviorSanitizer lays them out. */
struct source_place {
    const char *file;
    unsigned line, column;
};
struct type_name {
    unsigned short kind, details;
    char text[1];
};
struct index_site {
    source_place place;
    const type_name *array, *index;
};
struct pointer_site {
    source_place place;
    const type_name *type;
    unsigned char log_alignment, use;
};

} // namespace
} // namespace jitsvc::hooks

using namespace jitsvc::hooks;

extern "C" {

void jitsvc_cpu_enter(jitsvc_cpu_block *block, const char *dynamic_shared)
{
    current = {block, block->checker};
    current.checker->is_allocated = is_allocated;
    current.checker->stack_top = (const char *)FRAME->caller;
    current.checker->enter(current.checker, dynamic_shared);
}

void jitsvc_cpu_begin_thread(unsigned rank)
{
    current.checker->begin_thread(current.checker, rank);
}

void jitsvc_cpu_end_thread()
{
    if (current.checker->end_thread(current.checker))
        stop();
}

void jitsvc_cpu_barrier(unsigned line)
{
    if (current.checker->barrier(current.checker, line, FRAME))
        stop();
}

void jitsvc_cpu_making(int x, int y)
{
    current.checker->pixel[0] = x, current.checker->pixel[1] = y;
}

bool jitsvc_cpu_allows(const void *at, address bytes, int how)
{
    jitsvc_cpu_checker *c = current.checker;
    if (lies_between(at, FRAME, c->stack_top))
        return bytes <= (address)c->stack_top - (address)at;
    return c->allows(c, (const char *)at, bytes, how, FRAME);
}

void jitsvc_cpu_lost_nan(const void *at)
{
    current.checker->lost_nan(current.checker, (const char *)at, FRAME);
}

void *__wrap_malloc(address bytes)
{
    auto *made = (allocation *)(bytes >> 62 ? nullptr : __real_malloc(sizeof(allocation) + bytes));
    if (!made)
        return nullptr;
    heap_lock held;
    *made = {allocations, bytes};
    return (allocations = made) + 1;
}

void __wrap_free(void *memory)
{
    heap_lock held;
    for (allocation **link = &allocations, *a; (a = *link); link = &a->next)
        if (a + 1 == memory) {
            *link = a->next;
            return __real_free(a);
        }
}

/* clang-format off */
#define HOOK(name, bytes, how) void __tsan_##name(void *at) { access(at, bytes, how); }
#define PLAIN(bytes)                                                                               \
    HOOK(read##bytes, bytes, read) HOOK(write##bytes, bytes, write)                                \
    HOOK(volatile_read##bytes, bytes, read | JITSVC_CPU_VOLATILE)                                  \
    HOOK(volatile_write##bytes, bytes, write | JITSVC_CPU_VOLATILE)
PLAIN(1) PLAIN(2) PLAIN(4) PLAIN(8) PLAIN(16)
HOOK(vptr_update, 8, write)
void __tsan_read_range(void *at, address bytes) { access(at, bytes, read); }
void __tsan_write_range(void *at, address bytes) { access(at, bytes, write); }
void jitsvc_cpu_access(const void *at, address bytes, int how) { access(at, bytes, how); }
void __tsan_init() {}

#define ORDER __ATOMIC_SEQ_CST
#define UPDATE(bits, T, name, builtin, how)                                                        \
    T __tsan_atomic##bits##_##name(T *at, T value)                                                 \
    { return access(at, sizeof(T), how | atomic), builtin(at, value, ORDER); }
#define FETCH(bits, T, op) UPDATE(bits, T, fetch_##op, __atomic_fetch_##op, read | write)
#define SWAP_IF(bits, T, strength)                                                                 \
    bool __tsan_atomic##bits##_compare_exchange_##strength(T *at, T *expected, T value)            \
    {                                                                                              \
        access(at, sizeof(T), read | write | atomic);                                              \
        return __atomic_compare_exchange_n(at, expected, value, false, ORDER, ORDER);              \
    }
#define ATOMICS(bits, T)                                                                           \
    T __tsan_atomic##bits##_load(T *at)                                                            \
    { return access(at, sizeof(T), read | atomic), __atomic_load_n(at, ORDER); }                   \
    UPDATE(bits, T, store, __atomic_exchange_n, write)                                             \
    UPDATE(bits, T, exchange, __atomic_exchange_n, write)                                          \
    FETCH(bits, T, add) FETCH(bits, T, sub) FETCH(bits, T, and) FETCH(bits, T, or)                 \
    FETCH(bits, T, xor) SWAP_IF(bits, T, weak) SWAP_IF(bits, T, strong)
ATOMICS(8, unsigned char) ATOMICS(16, unsigned short) ATOMICS(32, unsigned) ATOMICS(64, address)
void __tsan_atomic_signal_fence() { current.checker->fence(current.checker); }
void __tsan_atomic_thread_fence() { __tsan_atomic_signal_fence(), __atomic_thread_fence(ORDER); }
/* clang-format on */

void __ubsan_handle_out_of_bounds(const index_site *site, long index)
{
    /* The index has been made a size_t, so a negative one is there already. */
    current.checker->bad_index(current.checker, index, site->array->text, FRAME);
    stop();
}

void __ubsan_handle_type_mismatch_v1(const pointer_site *site, const char *at)
{
    constexpr int store = 1;
    unsigned alignment = 1u << site->log_alignment;
    if (site->use > store && (address)at % alignment == 0)
        return; /* a reference to just past an array's end, which may never be used */
    current.checker->bad_address(current.checker, at, site->use == store ? write : read,
                                 site->type->text, (address)at % alignment ? alignment : 0, FRAME);
    stop();
}
}
