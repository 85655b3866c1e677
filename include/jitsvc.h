/* libjitsvc: GPU services for host programs. */
#ifndef JITSVC_H
#define JITSVC_H

#ifdef __cplusplus
extern "C" {
#endif

#define JITSVC_VERSION "0.1.0"

typedef enum jitsvc_status {
    JITSVC_OK = 0,
    JITSVC_ERR_USAGE = 1,       /* arguments that cannot go together, or a missing one */
    JITSVC_ERR_SYNTAX = 2,      /* text that does not parse */
    JITSVC_ERR_RANGE = 3,       /* a value outside what is allowed */
    JITSVC_ERR_NOT_FOUND = 4,   /* no such service, parameter, constant or file */
    JITSVC_ERR_PLUGIN = 5,      /* a plugin does not compile, link or match its manifest */
    JITSVC_ERR_SHAPE = 6,       /* data of a shape or type that a service cannot take */
    JITSVC_ERR_IO = 7,          /* the system refused a read or a write */
    JITSVC_ERR_FORMAT = 8,      /* a damaged file */
    JITSVC_ERR_UNSUPPORTED = 9, /* valid, but not handled here */
    JITSVC_ERR_LIMIT = 10,      /* beyond a stated limit */
    JITSVC_ERR_MEMORY = 11,     /* host or device memory ran out */
    JITSVC_ERR_DEVICE = 12,     /* no such device or compiler, or it refused a call */
    JITSVC_ERR_FAULT = 13       /* a kernel faulted: the process must restart to use a GPU again */
} jitsvc_status;

/* Filled by a call that fails, and untouched by one that succeeds. Every call accepts NULL. */
typedef struct jitsvc_error {
    jitsvc_status status;
    char message[4092]; /* "file:line: what is wrong, what was expected" */
} jitsvc_error;

#ifdef __cplusplus
}
#endif

#endif
