#include "batch/wire.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

enum { READ_BYTES = 256 << 10 };

typedef struct {
    uint64_t bytes; /* that follow */
    uint64_t kind;
} frame;

void wire_put(strbuf *out, message_kind kind, const void *head, size_t head_bytes, ...)
{
    size_t start = out->size;
    strbuf_extend(out, sizeof(frame));
    strbuf_add(out, head, head_bytes);
    va_list texts;
    va_start(texts, head_bytes);
    for (const char *text; (text = va_arg(texts, const char *));)
        strbuf_add(out, text, strlen(text) + 1);
    va_end(texts);
    frame f = {out->size - start - sizeof f, kind};
    memcpy(out->data + start, &f, sizeof f);
}

/* These stay inside the message even when a wild plugin has scribbled on it. */

void wire_take(message *m, void *head, size_t head_bytes)
{
    size_t left = m->end - m->at, bytes = head_bytes < left ? head_bytes : left;
    memset(head, 0, head_bytes);
    memcpy(head, m->at, bytes);
    m->at += bytes;
}

const char *wire_take_text(message *m)
{
    const char *text = m->at, *end = memchr(text, '\0', m->end - text);
    if (!end)
        return "";
    m->at = end + 1;
    return text;
}

ssize_t inbox_fill(inbox *box, int fd)
{
    size_t kept = box->bytes.size - box->taken;
    if (box->taken)
        memmove(box->bytes.data, box->bytes.data + box->taken, kept);
    box->taken = 0;
    strbuf_truncate(&box->bytes, kept);
    char *room = strbuf_extend(&box->bytes, READ_BYTES);
    ssize_t got;
    do
        got = read(fd, room, READ_BYTES);
    while (got < 0 && errno == EINTR);
    strbuf_truncate(&box->bytes, kept + (got > 0 ? got : 0));
    return got;
}

bool inbox_next(inbox *box, message *out)
{
    frame f;
    size_t left = box->bytes.size - box->taken;
    if (left < sizeof f)
        return false;
    const char *start = box->bytes.data + box->taken;
    memcpy(&f, start, sizeof f);
    if (left - sizeof f < f.bytes)
        return false;
    *out = (message){(message_kind)f.kind, start + sizeof f, start + sizeof f + f.bytes};
    box->taken += sizeof f + f.bytes;
    return true;
}

board *board_attach(board_key key)
{
    void *shared = key.fd >= 0
                       ? mmap(NULL, sizeof(board), PROT_READ | PROT_WRITE, MAP_SHARED, key.fd, 0)
                       : shmat(key.segment, NULL, 0);
    return shared == MAP_FAILED ? NULL : shared;
}

board *board_create(board_key *out)
{
    *out = (board_key){.fd = memfd_create("jitsvc-board", MFD_CLOEXEC)};
    board *b = out->fd >= 0 && ftruncate(out->fd, sizeof *b) == 0 ? board_attach(*out) : NULL;
    if (b)
        return b;
    if (out->fd >= 0)
        close(out->fd);
    *out = (board_key){-1, shmget(IPC_PRIVATE, sizeof *b, 0600)};
    b = board_attach(*out);
    shmctl(out->segment, IPC_RMID, NULL); /* it goes with its last user; Linux lets more attach */
    return b;
}

void board_close(board *b, board_key key)
{
    if (b && key.fd >= 0) {
        munmap(b, sizeof *b);
        close(key.fd);
    } else if (b) {
        shmdt(b);
    }
}

size_t board_lane_count(const board *b)
{
    size_t count = b->lane_count;
    return count < MAX_LANES ? count : MAX_LANES;
}
