// malloc, free and abs are built in.
#pragma once
#include <stddef.h>

#ifndef RAND_MAX
#define RAND_MAX 2147483647
#endif
