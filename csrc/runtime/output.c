#include "runtime/output.h"

#include "os/stdout_capture.h"

static bool caller_catches; /* as the last launch said */
static bool has_text;

static void announce_text(void)
{
    has_text = true;
    atomic_store_explicit(&runtime.has_leftovers, true, memory_order_relaxed);
}

static void end_capture_unless_needed(void)
{
    for (int i = 0; caller_catches && i < runtime.device_count; i++) {
        const Device *device = runtime.devices[i];
        if (device && device->output_pending && !device->lost)
            return;
    }
    stdout_capture_end();
}

void output_before_launch(bool catches)
{
    caller_catches = catches;
    if (catches)
        stdout_capture_begin();
}

void output_after_launch(Stream *stream, uint64_t tick)
{
    if (stream) {
        stream->printed = tick;
        stream->device->output_pending = true;
    } else {
        end_capture_unless_needed();
        announce_text();
    }
}

static bool is_printing(Device *device)
{
    bool printing = false;
    for (ListNode *node = device->busy_streams.first, *next; node; node = next) {
        Stream *stream = LIST_ITEM(node, Stream, busy_link);
        next = node->next;
        if (!stream_has_done(stream, stream->printed))
            stream_poll(stream);
        printing |= !stream_has_done(stream, stream->printed);
    }
    return printing;
}

void output_collect(CUevent event, Stream *stream)
{
    Device *device = stream->device;
    stdout_capture_begin();
    device->output_pending = is_printing(device);
    /* Only a blocking call is sure to have printed. This one returns at once, as the work is over.
     */
    note_driver(device, event ? cu.cuEventSynchronize(event)
                              : cu.cuStreamSynchronize(stream_handle(stream)));
    end_capture_unless_needed();
    announce_text();
}

char *output_take(size_t *nbytes)
{
    bool had_text = has_text;
    has_text = false;
    return had_text ? stdout_capture_take(nbytes) : NULL;
}
