/* Descriptors for the tensor memory accelerator. The driver says only that a value is invalid, so
 * each of its rules is checked here first. */
#ifndef CX_RUNTIME_TENSOR_MAP_H
#define CX_RUNTIME_TENSOR_MAP_H

#include "runtime/device.h"

/* As runtime_encode_tensor_map. */
int tensor_map_encode(Device *device, const Layout *array, const TensorMapFormat *format,
                      char encoded[TENSOR_MAP_BYTES]);

#endif
