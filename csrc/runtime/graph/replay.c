#include "runtime/graph/replay.h"

#include "runtime/order/work.h"
#include "runtime/output.h"

/* How much of the driver's queue a replay is taken to fill, in launches. */
enum { REPLAY_TICKS = 8 };

static int queue_replay(Work *work, Graph *graph, bool catches_output)
{
    Stream *stream = work->stream;
    if (work->captured)
        return fail_call(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "launching a graph");
    if (graph->prints)
        output_before_launch(catches_output);
    int status = DRIVER(work->device, cuGraphLaunch, graph->executable, stream_handle(stream));
    if (graph->prints)
        output_after_launch(status == 0 ? stream : NULL, work_last_tick(work));
    for (int i = 0; status == 0 && i < graph->kernels.count; i++)
        recent_kernels_add(&work->device->recent_kernels, &stream->recent, graph->kernels.ids[i],
                           graph->kernels.names[i]);
    return status;
}

int graph_launch(Graph *graph, Stream *stream, bool catches_output)
{
    Work work;
    work_init(&work);
    work.runs_code = true;
    work.waits = runtime.waits_after_launch;
    work.ticks = REPLAY_TICKS;
    int status = work_add(&work, &graph->base);
    for (size_t i = 0; status == 0 && i < graph->kept_count; i++)
        status = work_add(&work, graph->kept[i]);
    if (status == 0)
        status = work_begin(&work, graph->base.device, stream);
    if (status == 0)
        status = queue_replay(&work, graph, catches_output);
    if (status == 0)
        status = graph_apply_writes(graph);
    return work_result(&work, work_end(&work, status));
}
