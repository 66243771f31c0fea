/* A doubly linked list whose nodes lie inside its items. Zeroed lists and nodes are empty. */
#ifndef CX_BASE_LINKED_LIST_H
#define CX_BASE_LINKED_LIST_H

#include <stdbool.h>
#include <stddef.h>

typedef struct ListNode {
    struct ListNode *next, *previous;
} ListNode;

typedef struct {
    ListNode *first, *last;
    size_t count;
} LinkedList;

/* The item that has `node` as its `member`. */
#define LIST_ITEM(node, Type, member) ((Type *)((char *)(node)-offsetof(Type, member)))

/* `node` is in that list or in none. */
static inline bool list_contains(const LinkedList *list, const ListNode *node)
{
    return node->previous || list->first == node;
}

/* Does nothing if it is not there. */
static inline void list_remove(LinkedList *list, ListNode *node)
{
    if (!list_contains(list, node))
        return;
    *(node->previous ? &node->previous->next : &list->first) = node->next;
    *(node->next ? &node->next->previous : &list->last) = node->previous;
    node->next = node->previous = NULL;
    list->count--;
}

/* Both of these add the node, or move it if it is there. */
static inline void list_put_last(LinkedList *list, ListNode *node)
{
    list_remove(list, node);
    node->previous = list->last;
    *(list->last ? &list->last->next : &list->first) = node;
    list->last = node;
    list->count++;
}

static inline void list_put_first(LinkedList *list, ListNode *node)
{
    list_remove(list, node);
    node->next = list->first;
    *(list->first ? &list->first->previous : &list->last) = node;
    list->first = node;
    list->count++;
}

#endif
