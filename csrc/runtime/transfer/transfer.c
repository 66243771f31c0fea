#include "runtime/transfer/transfer.h"

#include "base/backoff.h"
#include "os/clock.h"

static const int64_t QUESTION_INTERVAL_NS = 20 * MILLISECOND;
static const int64_t LONGEST_QUESTION_INTERVAL_NS = 250 * MILLISECOND;

int transfer_check(Transfer *transfer, CUresult code, const char *call)
{
    if (code == CUDA_SUCCESS)
        return 0;
    if (transfer->outcome.code == CUDA_SUCCESS && !transfer->outcome.interrupted)
        transfer->outcome = (StagingOutcome){.code = code, .call = call};
    return -1;
}

int transfer_decline(Transfer *transfer)
{
    transfer->outcome.declined = true;
    return -1;
}

int transfer_heed_interrupt(Transfer *transfer, int64_t now)
{
    const StagedCopy *copy = transfer->copy;
    if (transfer->next_question == 0)
        transfer->next_question = now + QUESTION_INTERVAL_NS;
    if (now < transfer->next_question || !copy->interrupted)
        return 0;
    if (copy->interrupted(copy->argument)) {
        transfer->outcome.interrupted = true;
        return -1;
    }
    /* Beside a busy Python thread the answer takes milliseconds, while the copy stands still. */
    int64_t answered = monotonic_ns();
    int64_t interval = QUESTION_INTERVAL_NS + 40 * (answered - now);
    if (interval > LONGEST_QUESTION_INTERVAL_NS)
        interval = LONGEST_QUESTION_INTERVAL_NS;
    transfer->next_question = answered + interval;
    return 0;
}

int transfer_queue(Transfer *transfer, void *memory, size_t offset, size_t nbytes)
{
    CUdeviceptr device = transfer->copy->device + offset;
    CUstream stream = transfer->copy->stream;
    if (transfer->uploads)
        return transfer_check(transfer, cu.cuMemcpyHtoDAsync(device, memory, nbytes, stream),
                              "cuMemcpyHtoDAsync");
    return transfer_check(transfer, cu.cuMemcpyDtoHAsync(memory, device, nbytes, stream),
                          "cuMemcpyDtoHAsync");
}

int transfer_poll(Transfer *transfer, CUevent event)
{
    CUresult code = event ? cu.cuEventQuery(event) : cu.cuStreamQuery(transfer->copy->stream);
    if (code == CUDA_ERROR_NOT_READY)
        return 0;
    return transfer_check(transfer, code, event ? "cuEventQuery" : "cuStreamQuery") < 0 ? -1 : 1;
}

int transfer_wait(Transfer *transfer, CUevent event)
{
    int64_t start = 0;
    int done;
    while ((done = transfer_poll(transfer, event)) == 0) {
        int64_t now = monotonic_ns();
        start = start ? start : now;
        if (transfer_heed_interrupt(transfer, now) < 0)
            return -1;
        backoff_pause(BACKOFF_PIECE, now - start);
    }
    return done < 0 ? -1 : 0;
}
