/* Device printf goes wherever sys.stdout leads, as in a notebook or under pytest. Neither raises.
 */
#ifndef CX_PYTHON_OUTPUT_H
#define CX_PYTHON_OUTPUT_H

#include "python/core.h"

/* Before a launch that may print. Whether its output has to be caught; if not, Python's own is
 * flushed, so that it comes first. */
bool prepare_for_output(void);
void show_output(const char *bytes, size_t nbytes);

#endif
