/* Opening the driver and its devices, and the questions and settings of a whole device. */
#ifndef CX_RUNTIME_DEVICES_H
#define CX_RUNTIME_DEVICES_H

#include "runtime/device.h"

int devices_watch(unsigned modes);
int devices_start(const char *library, DriverRefusal *refusal);
int devices_synchronize(void);

Device *device_get(int ordinal);
int device_name(int ordinal, char *name, int capacity);
int device_uuid(int ordinal, char uuid[UUID_BYTES]);
bool device_reaches(int ordinal, int peer);
int device_compute_capability(int ordinal, int *major, int *minor);
int device_attribute(int ordinal, CUdevice_attribute attribute, int *value);
int device_memory_in_use(int ordinal, size_t *nbytes);
int device_memory_info(Device *device, size_t *free_bytes, size_t *total_bytes);
int device_get_limit(Device *device, Limit limit, size_t *value);
int device_set_limit(Device *device, Limit limit, const char *name, size_t value);

#endif
