#include "runtime/batch/moves.h"

#include "base/embed.h"
#include "runtime/state.h"

EMBED_TEXT(moves_ptx, "runtime/kernels/moves.ptx");

/* On a GPU the threads of a warp read their arguments in turn, so a write has few to a block. */
enum { WRITE_THREADS = 8, MOVE_THREADS = 256, MAX_MOVE_WORDS = 1 << 16 };

CUresult moves_load(MoveKernels *kernels)
{
    CUmodule module = NULL;
    CUresult code = cu.cuModuleLoadData(&module, moves_ptx);
    if (code != CUDA_SUCCESS)
        return code;
    if ((code =
             cu.cuModuleGetFunction(&kernels->short_write, module, "cuda_ext_batch_short_write")) ||
        (code =
             cu.cuModuleGetFunction(&kernels->long_write, module, "cuda_ext_batch_long_write")) ||
        (code = cu.cuModuleGetFunction(&kernels->move, module, "cuda_ext_batch_move")))
        cu.cuModuleUnload(module);
    return code;
}

size_t moves_plan(Configuration *configuration, const MoveKernels *kernels, Move *move,
                  bool is_write)
{
    uint64_t bits = move->target | move->source | move->nbytes;
    bool is_short = move->nbytes <= SHORT_WRITE_BYTES;
    unsigned threads = is_write && !driver_is_cpu() ? WRITE_THREADS : MOVE_THREADS;
    move->word = is_write ? WRITE_WORD : bits % 16 == 0 ? 16 : bits % 4 == 0 ? 4 : 1;
    if (move->nbytes > (is_write ? LONG_WRITE_BYTES : (uint64_t)MAX_MOVE_WORDS * move->word))
        return 0;
    *configuration = (Configuration){
        .function = !is_write  ? kernels->move
                    : is_short ? kernels->short_write
                               : kernels->long_write,
        .grid = {((unsigned)move->nbytes - 1) / (move->word * threads) + 1, 1, 1},
        .block = {threads, 1, 1},
        .is_write = is_write,
    };
    return sizeof *move + (!is_write ? 0 : is_short ? SHORT_WRITE_BYTES : LONG_WRITE_BYTES);
}
