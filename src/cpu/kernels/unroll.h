// A loop that is unrolled in full: only then does an array of vectors stay in registers.
#pragma once

#define TARE_EACH(i, count) _Pragma("GCC unroll 8") for (int i = 0; i < (count); ++i)
