/* Finds a function's basic blocks and ranks them, so that a block comes after all that can lead to
 * it, loops aside. Diverged lanes then meet again where they would on a GPU, even where the
 * compiler has put a side branch after the place where it rejoins. */
#include "cpu/decode/passes.h"

typedef enum { UNSEEN, ON_PATH, FINISHED } Visit;

/* Indexed by the block's first instruction. */
typedef struct {
    uint32_t end;
    uint32_t successors[2];
    uint32_t unranked_predecessors;
    uint8_t successor_count, followed, visit;
    bool loops_back[2];
} Node;

static void find_blocks(Instruction *code, uint32_t count, Node *nodes)
{
    code[0].starts_block = true;
    for (uint32_t i = 0; i < count; i++) {
        if (code[i].flow == FLOW_BRANCH || code[i].flow == FLOW_INDEXED)
            code[code[i].target].starts_block = true;
        if (code[i].flow != FLOW_NEXT && i + 1 < count)
            code[i + 1].starts_block = true;
    }
    for (uint32_t start = 0, end = 1; end <= count; end++) {
        if (end < count && !code[end].starts_block)
            continue;
        Node *node = &nodes[start];
        const Instruction *last = &code[end - 1];
        node->end = start = end;
        if (last->flow == FLOW_NEXT || last->guard != NO_SLOT)
            node->successors[node->successor_count++] = end;
        if (last->flow == FLOW_BRANCH || last->flow == FLOW_INDEXED)
            node->successors[node->successor_count++] = last->target;
    }
}

static void find_loops(Node *nodes, uint32_t *stack)
{
    size_t depth = 1;
    stack[0] = 0;
    nodes[0].visit = ON_PATH;
    while (depth) {
        Node *node = &nodes[stack[depth - 1]];
        if (node->followed == node->successor_count) {
            node->visit = FINISHED;
            depth--;
            continue;
        }
        unsigned edge = node->followed++;
        Node *next = &nodes[node->successors[edge]];
        node->loops_back[edge] = next->visit == ON_PATH;
        next->unranked_predecessors += !node->loops_back[edge];
        if (next->visit == UNSEEN) {
            next->visit = ON_PATH;
            stack[depth++] = node->successors[edge];
        }
    }
}

static void heap_push(uint32_t *heap, size_t *size, uint32_t value)
{
    size_t i = (*size)++;
    for (; i && heap[(i - 1) / 2] > value; i = (i - 1) / 2)
        heap[i] = heap[(i - 1) / 2];
    heap[i] = value;
}

static uint32_t heap_pop(uint32_t *heap, size_t *size)
{
    uint32_t least = heap[0], last = heap[--*size];
    size_t i = 0;
    for (size_t child; (child = 2 * i + 1) < *size; i = child) {
        child += child + 1 < *size && heap[child + 1] < heap[child];
        if (heap[child] >= last)
            break;
        heap[i] = heap[child];
    }
    heap[i] = last;
    return least;
}

/* Among the blocks that may come next it takes the first in the text, which keeps loops whole. */
static void rank_blocks(Instruction *code, Node *nodes, uint32_t *heap)
{
    size_t ready = 0;
    uint32_t rank = 0;
    heap_push(heap, &ready, 0);
    while (ready) {
        uint32_t start = heap_pop(heap, &ready);
        const Node *node = &nodes[start];
        for (uint32_t i = start; i < node->end; i++)
            code[i].rank = rank++;
        for (unsigned edge = 0; edge < node->successor_count; edge++)
            if (!node->loops_back[edge] && !--nodes[node->successors[edge]].unranked_predecessors)
                heap_push(heap, &ready, node->successors[edge]);
    }
}

void order_blocks(Decoder *d)
{
    Body *body = &d->body;
    uint32_t count = (uint32_t)body->code.count;
    Node *nodes = checked(d, arena_allocate(&body->memory, count, sizeof *nodes));
    uint32_t *scratch = checked(d, arena_allocate(&body->memory, count, sizeof *scratch));
    if (!nodes || !scratch)
        return;
    find_blocks(body->code.items, count, nodes);
    find_loops(nodes, scratch);
    rank_blocks(body->code.items, nodes, scratch);
}
