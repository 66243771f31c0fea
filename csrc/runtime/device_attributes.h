/* The attributes of a device that are not deprecated, with the numbers that cuda.h gives them. */
#ifndef CX_RUNTIME_DEVICE_ATTRIBUTES_H
#define CX_RUNTIME_DEVICE_ATTRIBUTES_H

enum { DEVICE_ATTRIBUTE_NAME_SIZE = 64 };

typedef struct {
    const char *name; /* what follows CU_DEVICE_ATTRIBUTE_ */
    int number;
} DeviceAttribute;

/* The last has no name. */
extern const DeviceAttribute DEVICE_ATTRIBUTES[];

#endif
