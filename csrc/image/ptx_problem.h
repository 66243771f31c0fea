#ifndef CUDA_EXT_IMAGE_PTX_PROBLEM_H
#define CUDA_EXT_IMAGE_PTX_PROBLEM_H

#include "ptx/parser.h"

/* Fails with the line, and with what is there instead of what was expected. */
int image_fail_in_ptx(Arena *arena, PtxParser *parser, const PtxProblem *problem);

#endif
