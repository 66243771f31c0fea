/* Mappings of whole pages. */
#ifndef CX_OS_PAGES_H
#define CX_OS_PAGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { HUGE_PAGE = 2 << 20 };

size_t page_size(void);
uint64_t physical_memory_bytes(void);

/* Zeroed memory, or NULL. `size` is a multiple of the page size. */

/* For memory that will all be used: on huge pages if it is that large. */
void *pages_map_dense(size_t size);
/* For memory that may never be touched: the system sets none aside. */
void *pages_map_sparse(size_t size);
void pages_unmap(void *pages, size_t size);

/* Without access they fault, and keep their contents. */
void pages_set_access(void *pages, size_t size, bool has_access);
/* Gives the memory back and keeps the addresses, which fault from now on. */
void pages_revoke(void *pages, size_t size);
/* The system may take the contents away if it runs short before they are next written. */
void pages_offer(void *pages, size_t size);
/* Faults them in for writing. False if the system cannot. */
bool pages_populate(void *pages, size_t size);
/* For any bytes. True too if the system does not say. */
bool pages_are_writable(const void *bytes, size_t size);
/* True only if the page is known not to be in memory. */
bool page_is_absent(void *page);

/* Makes the addresses of this process's later mappings the same in every run, if it can. */
bool pages_pin_addresses(void);

#endif
