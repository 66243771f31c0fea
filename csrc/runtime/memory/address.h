/* What the driver knows of an address. */
#ifndef CX_RUNTIME_MEMORY_ADDRESS_H
#define CX_RUNTIME_MEMORY_ADDRESS_H

#include "driver/driver.h"

typedef struct {
    unsigned type; /* a CUmemorytype; 0 for ordinary memory of the host */
    unsigned managed;
    int ordinal;
    CUdeviceptr start; /* of its allocation */
    size_t nbytes;
} AddressFacts;

/* A context is current. Needs no lock, and sets no error. */
static inline CUresult query_address(uintptr_t address, AddressFacts *facts)
{
    CUpointer_attribute asked[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,    CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
    };
    void *answers[] = {&facts->type, &facts->managed, &facts->ordinal, &facts->start,
                       &facts->nbytes};
    *facts = (AddressFacts){.ordinal = -1};
    return cu.cuPointerGetAttributes(sizeof asked / sizeof *asked, asked, answers, address);
}

#endif
