/* Launching a recorded graph. */
#ifndef CX_RUNTIME_GRAPH_REPLAY_H
#define CX_RUNTIME_GRAPH_REPLAY_H

#include "runtime/graph/recording.h"

int graph_launch(Graph *graph, Stream *stream, bool catches_output);

#endif
