/* The one parameter of the kernels that stand in for writes, copies and fills in a chain. */
#ifndef CX_RUNTIME_KERNELS_MOVE_PARAMETER_H
#define CX_RUNTIME_KERNELS_MOVE_PARAMETER_H

#include <stdint.h>

typedef struct {
    uint64_t target;
    uint64_t source; /* 0 for a fill */
    uint64_t nbytes;
    uint32_t word;    /* the bytes that each thread moves */
    uint32_t pattern; /* a fill's four bytes */
} Move;

/* A write's bytes follow its Move. Every driver takes 4 KiB of parameters. */
enum { SHORT_WRITE_BYTES = 1024, LONG_WRITE_BYTES = 4096 - sizeof(Move), WRITE_WORD = 8 };

#endif
