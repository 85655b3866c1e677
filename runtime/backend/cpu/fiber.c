#include "backend/cpu/fiber.h"

#include <stdint.h>

#ifndef FIBER_PORTABLE

/* What fiber_switch() leaves on a stack: the registers that a call must preserve. */
typedef struct {
    void *r15, *r14;
    void *user;            /* r13 */
    void (*start)(void *); /* r12 */
    void *rbx, *rbp;
    void (*resume)(void);
} saved_frame;

void fiber_first_resume(void);

__asm__(".pushsection .text\n"
        ".globl fiber_switch, fiber_first_resume\n"
        ".hidden fiber_switch, fiber_first_resume\n"
        "fiber_switch:\n"
        "    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "    mov %rsp, (%rdi); mov (%rsi), %rsp\n"
        "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n"
        "fiber_first_resume:\n"
        "    mov %r13, %rdi; call *%r12; ud2\n"
        ".popsection");

void fiber_prepare(fiber *f, char *stack, size_t stack_bytes, void (*start)(void *), void *user)
{
    saved_frame *frame = (saved_frame *)(stack + stack_bytes) - 1;
    *frame = (saved_frame){.user = user, .start = start, .resume = fiber_first_resume};
    f->stack_pointer = frame;
}

#else

/* makecontext() passes only ints. */
SWITCHES_STACKS static void first_resume(unsigned high, unsigned low)
{
    fiber *f = (fiber *)(uintptr_t)((uint64_t)high << 32 | low);
    f->start(f->user);
}

void fiber_prepare(fiber *f, char *stack, size_t stack_bytes, void (*start)(void *), void *user)
{
    f->start = start;
    f->user = user;
    getcontext(&f->context);
    f->context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = stack_bytes};
    uint64_t address = (uintptr_t)f;
    makecontext(&f->context, (void (*)(void))first_resume, 2, (unsigned)(address >> 32),
                (unsigned)address);
}

SWITCHES_STACKS void fiber_switch(fiber *from, fiber *to)
{
    swapcontext(&from->context, &to->context);
}

#endif
