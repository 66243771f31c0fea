// Each kernel runs on 4 blocks of 128 threads. `a` holds 4,096 zeros, and `b` as many elements that
// nothing wrote. A name starts with its verdict, and a report may name only the lines that end in
// "// here". Model-labelled.
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda_pipeline.h>

#define KERNEL(name) extern "C" __global__ void name(int *a, int *b)
#define T threadIdx.x
#define B blockIdx.x
#define G (blockIdx.x * blockDim.x + threadIdx.x)
#define SPIN(flag, value) while (atomicAdd(flag, 0) != value)

using cuda::memory_order_acquire, cuda::memory_order_relaxed, cuda::memory_order_release;
using DeviceAtomic = cuda::atomic_ref<int, cuda::thread_scope_device>;
using BlockAtomic = cuda::atomic_ref<int, cuda::thread_scope_block>;
using Barrier = cuda::barrier<cuda::thread_scope_block>;

__device__ void named_sync(int id, int threads) { asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory"); }
__device__ void named_arrive(int id, int threads) { asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory"); }

// ---- Barriers

KERNEL(race_read_that_comes_before_its_write) {
    __shared__ int s[128];
    s[T] = G;  // here
    b[G] = s[(T + 32) % 128];  // here
}
KERNEL(race_shift_of_equal_values) {
    a[G] = a[G + 1];  // here
}
KERNEL(race_barrier_does_not_span_blocks) {
    a[G] = G;  // here
    __syncthreads();
    b[G] = a[(G + 128) % 512];  // here
}
KERNEL(clean_barrier_orders_global_memory) {
    b[G] = G;
    __syncthreads();
    a[G] = b[B * 128 + 127 - T];
}
KERNEL(clean_counting_barrier) {
    __shared__ int s[128];
    s[T] = G;
    int count = __syncthreads_count(T & 1);
    b[G] = s[127 - T] + count;
}
KERNEL(clean_barrier_after_some_have_left) {
    __shared__ int s[128];
    s[T] = G;
    if (T >= 70) return;
    __syncthreads();
    b[G] = s[127 - T];
}
KERNEL(race_writer_is_one_of_many_readers) {
    int seen = a[B];  // here
    if (T == 127) a[B] = seen + 1;  // here
    b[G] = seen;
}
KERNEL(race_syncwarp_between_warps) {
    __shared__ int s[128];
    s[T] = G;  // here
    __syncwarp();
    b[G] = s[T ^ 32];  // here
}
KERNEL(clean_half_warps) {
    __shared__ int s[128];
    s[T] = G;
    __syncwarp(0xFFFFu << (T & 16));
    b[G] = s[T ^ 15];
}
KERNEL(race_between_half_warps) {
    __shared__ int s[128];
    s[T] = G;  // here
    __syncwarp(0xFFFFu << (T & 16));
    b[G] = s[T ^ 16];  // here
}
KERNEL(clean_chain_of_warp_barriers) {
    if (T == 0) b[B] = 1;
    if (T < 2) __syncwarp(3);
    if (T == 1 || T == 2) __syncwarp(6);
    if (T == 2) a[B] = b[B];
}
KERNEL(race_lane_between_two_that_are_ordered) {
    if (T > 2) return;
    b[G] = a[B];  // here
    if (T != 1) __syncwarp(5);
    if (T == 0) a[B] = 1;  // here
}
KERNEL(race_shuffle_orders_no_memory) {
    __shared__ int s[128];
    s[T] = G;  // here
    int other = __shfl_xor_sync(~0u, T, 1);
    b[G] = s[other];  // here
}
KERNEL(clean_producer_arrives) {
    __shared__ int s[64];
    if (T < 64) {
        s[T] = G;
        named_arrive(1, 128);
    } else {
        named_sync(1, 128);
        b[G] = s[127 - T];
    }
}
KERNEL(race_arrival_does_not_wait) {
    __shared__ int s[64];
    if (T < 64) {
        s[T] = G;  // here
        named_sync(1, 128);
    } else {
        named_arrive(1, 128);
        b[G] = s[127 - T];  // here
    }
}
KERNEL(race_between_named_barriers) {
    __shared__ int s[128];
    s[T] = G;  // here
    named_sync(1 + T / 64, 64);
    b[G] = s[T ^ 32] + s[T ^ 64];  // here
}

// ---- Sizes and values

KERNEL(race_byte_of_a_word) {
    if (G == 0) a[0] = 0x01010101;  // here
    if (G == 200) ((char *)a)[2] = 7;  // here
}
KERNEL(race_word_of_a_vector) {
    if (G == 0) ((short *)a)[7] = 1;  // here
    if (G == 200) ((int4 *)b)[0] = ((int4 *)a)[0];  // here
}
KERNEL(clean_mixed_sizes_side_by_side) {
    if (T % 2) ((int2 *)a)[G] = {1, 2};
    else for (int i = 0; i < 8; i++) ((char *)a)[8 * G + i] = T + i;
}
KERNEL(clean_load_is_widened_over_a_field_that_others_write) {
    int4 *points = (int4 *)a, *next = points + (G + 1) % 512;
    points[G].w = next->x + next->y + next->z + G;
}
KERNEL(race_on_a_field_of_a_widened_load) {
    int4 *points = (int4 *)a, *next = points + (G + 1) % 512;
    points[G].z = next->x + next->y + next->z + G;  // here
}
KERNEL(clean_padding_is_copied_in_pieces) {
    struct Best { double value; int index; };
    __shared__ Best s[128];
    s[T] = Best{(double)(G * 37 % 101), (int)T};
    for (int half = a[0] + 64; half; half /= 2) {
        __syncthreads();
        if (T < half && s[T + half].value > s[T].value) s[T] = s[T + half];
    }
    if (T == 0) ((Best *)b)[B] = s[0];
}
KERNEL(uninitialized_element_among_written_ones) {
    __shared__ int s[128];
    if (T != 5) s[T] = G;
    __syncthreads();
    b[G] = s[127 - T];  // here
}
KERNEL(clean_all_store_one_value_and_read_it) {
    __shared__ int table[64];
    for (int i = 0; i < 64; i++) table[i] = a[i] + i;
    b[G] = table[T / 2];
}
KERNEL(race_reader_is_not_among_equal_writers) {
    __shared__ int s[2];
    if (T < 2) s[T] = 0;
    __syncthreads();
    if (T != 77) s[a[0]] = 1;  // here
    b[G] = s[a[1]];  // here
}
KERNEL(race_one_store_differs) {
    a[0] = G == 300 ? 2 : 1;  // here
}

KERNEL(clean_volatile_within_a_warp) {
    __shared__ volatile int s[128];
    s[T] = G;
    __syncthreads();
    if (T < 32) for (int d = 16; d; d /= 2) s[T] += s[T + d] + G;
}
KERNEL(race_volatile_between_warps) {
    __shared__ volatile int s[128];
    s[T] = G;  // here
    b[G] = s[127 - T];  // here
}
KERNEL(clean_volatile_data_behind_a_volatile_flag) {
    __shared__ volatile int flag, data;
    if (T == 0) flag = 0;
    __syncthreads();
    if (T == 100) { data = G; flag = 1; }
    if (T == 0) { while (!flag) {} b[B] = data; }
}

// ---- Atomics, fences and flags

KERNEL(race_reset_beside_atomics) {
    if (G == 0) a[0] = 0;  // here
    __syncthreads();
    atomicAdd(a, 1);  // here
}
KERNEL(race_total_read_by_the_last_thread) {
    atomicAdd(a, 1);  // here
    if (G == 511) b[0] = a[0];  // here
}
KERNEL(clean_volatile_read_beside_atomics) {
    __shared__ int count;
    if (T == 0) count = 0;
    __syncthreads();
    atomicAdd(a, 1);
    atomicAdd(&count, 1);
    b[G] = *(volatile int *)a + *(volatile int *)&count;
}
KERNEL(race_late_write_to_what_every_block_reads) {
    b[G] = a[G % 2 * 64];  // here
    __syncthreads();
    if (G == 511) a[64] = 1;  // here
}
KERNEL(race_block_atomics_in_two_blocks) {
    atomicAdd_block(a, 1);  // here
}
KERNEL(clean_scopes_within_a_block) {
    if (T % 2) atomicAdd_block(a + B, 1);
    else atomicAdd(a + B, 1);
}
KERNEL(clean_atomic_made_of_compare_and_swap) {
    int old = *a, assumed;
    do {
        assumed = old;
        old = atomicCAS(a, assumed, __float_as_int(fmaxf(G, __int_as_float(assumed))));
    } while (old != assumed);
}
KERNEL(clean_volatile_flag_and_fences) {
    volatile int *flag = a;
    if (G == 400) { b[0] = 1; __threadfence(); *flag = 1; }
    if (G == 0) { while (!*flag) {} __threadfence(); a[1] = b[0]; }
}
KERNEL(race_no_fence_in_the_writer) {
    if (G == 400) { b[0] = 1; atomicExch(a, 1); }  // here
    if (G == 0) { SPIN(a, 1) {} __threadfence(); a[1] = b[0]; }  // here
}
KERNEL(race_no_fence_in_the_reader) {
    if (G == 400) { b[0] = 1; __threadfence(); atomicExch(a, 1); }  // here
    if (G == 0) { SPIN(a, 1) {} a[1] = b[0]; }  // here
}
KERNEL(race_block_fence_between_blocks) {
    if (G == 400) { b[0] = 1; __threadfence_block(); atomicExch(a, 1); }  // here
    if (G == 0) { SPIN(a, 1) {} __threadfence(); a[1] = b[0]; }  // here
}
KERNEL(clean_block_fence_within_a_block) {
    if (T == 100) { b[B] = 1; __threadfence_block(); atomicExch(a + B, 1); }
    if (T == 0) { SPIN(a + B, 1) {} __threadfence_block(); a[8 + B] = b[B]; }
}
KERNEL(race_write_after_the_fence) {
    if (G == 400) { __threadfence(); b[0] = 1; atomicExch(a, 1); }  // here
    if (G == 0) { SPIN(a, 1) {} __threadfence(); a[1] = b[0]; }  // here
}
KERNEL(race_fence_covers_only_its_thread) {
    if (B == 3 && T < 32) { b[T] = 1; __threadfence(); if (T == 0) atomicExch(a, 1); }  // here
    if (G == 0) { SPIN(a, 1) {} __threadfence(); a[1] = b[5]; }  // here
}
KERNEL(clean_fences_on_the_far_side_of_barriers) {
    __shared__ bool is_last;
    b[G] = G;
    __threadfence();
    __syncthreads();
    if (T == 0) is_last = atomicAdd(a, 1) == 3;
    __syncthreads();
    if (!is_last) return;
    __threadfence();
    a[1 + T] = b[T] + b[T + 128] + b[T + 256] + b[T + 384];
    if (T == 5) a[0] = 0;
}
KERNEL(clean_last_block_with_a_barrier_for_its_fence) {
    __shared__ bool is_last;
    if (T == 0) {
        b[B] = G;
        __threadfence();
        is_last = atomicInc((unsigned *)a, 99) == 3;
    }
    __syncthreads();
    if (is_last && T < 4) a[1 + T] = b[T];
}
KERNEL(race_barrier_is_no_fence_for_a_flag) {
    if (G == 400) { b[0] = 1; __threadfence(); atomicExch(a, 1); }  // here
    if (G == 0) SPIN(a, 1) {}
    __syncthreads();
    if (G == 1) a[1] = b[0];  // here
}
KERNEL(clean_last_ticket_resets_the_counter) {
    if (atomicAdd(a, 1) == 511) a[0] = 0;
}
KERNEL(clean_order_passes_through_a_third_thread) {
    if (T) return;
    if (B) while (DeviceAtomic(a[B]).load(memory_order_acquire) == 0) {}
    if (B == 0) b[0] = 1;
    if (B == 3) b[1] = b[0];
    DeviceAtomic(a[B + 1]).store(1, memory_order_release);
}
KERNEL(race_relaxed_flag) {
    if (G == 400) { b[0] = 1; DeviceAtomic(*a).store(1, memory_order_relaxed); }  // here
    if (G == 0) { while (!DeviceAtomic(*a).load(memory_order_acquire)) {} a[1] = b[0]; }  // here
}
KERNEL(race_block_flag_between_blocks) {
    if (G == 400) BlockAtomic(*a).store(1, memory_order_release);  // here
    if (G == 0) b[0] = BlockAtomic(*a).load(memory_order_acquire);  // here
}
KERNEL(race_store_of_another_thread_ends_a_release) {
    if (G == 128) { b[0] = 1; DeviceAtomic(*a).store(1, memory_order_release); }  // here
    if (G == 256) { SPIN(a, 1) {} DeviceAtomic(*a).store(2, memory_order_relaxed); }
    if (G == 384) {
        SPIN(a + 1, 1) {}
        if (DeviceAtomic(*a).load(memory_order_acquire) == 2) a[2] = b[0];  // here
    }
    if (G == 0) { SPIN(a, 2) {} atomicExch(a + 1, 1); }
}
KERNEL(race_writer_waits_for_two_readers_of_three) {
    if (T) return;
    if (B < 3) {
        b[B] = a[9];  // here
        if (B != 1) __threadfence();
        atomicAdd(a, 1);
    } else {
        SPIN(a, 3) {}
        __threadfence();
        a[9] = 1;  // here
    }
}
KERNEL(clean_every_thread_takes_a_lock) {
    for (bool done = false; !done;) {
        if (atomicCAS(a, 0, 1) == 0) {
            __threadfence();
            a[1] += G;
            __threadfence();
            atomicExch(a, 0);
            done = true;
        }
    }
}
KERNEL(race_first_holder_has_no_fence) {
    if (T) return;
    while (atomicCAS(a, 0, 1)) {}
    if (B) __threadfence();
    a[1] += G;  // here
    __threadfence();
    atomicExch(a, 0);
}
KERNEL(race_first_holder_fences_for_its_block) {
    if (T) return;
    while (atomicExch(a, 1)) {}
    if (B) __threadfence(); else __threadfence_block();
    a[1] += G;  // here
    __threadfence();
    *(volatile int *)a = 0;
}
KERNEL(clean_winner_initialises_once) {
    if (T) return;
    if (atomicCAS(a, 0, 1) == 0) { b[0] = G; __threadfence(); atomicExch(a, 2); }
    SPIN(a, 2) {}
    __threadfence();
    a[1 + B] = b[0];
}
KERNEL(clean_leader_holds_the_lock_for_its_block) {
    if (T == 0) while (atomicCAS(a, 0, 1)) {}
    __syncthreads();
    __threadfence();
    a[1 + T] += G;
    __threadfence();
    __syncthreads();
    if (T == 0) atomicExch(a, 0);
}
KERNEL(clean_short_atomic_beside_a_plain_store) {
    short *pair = (short *)a;
    if (G == 63) pair[1] = 4;
    else cuda::atomic_ref<short, cuda::thread_scope_device>(pair[0]).fetch_add(1);
}
KERNEL(race_two_locks_for_one_counter) {
    if (T) return;
    DeviceAtomic lock(a[B % 2]);
    while (lock.exchange(1, memory_order_acquire)) {}
    a[2] += G;  // here
    lock.store(0, memory_order_release);
}

// ---- Asynchronous copies and mbarriers

KERNEL(clean_copy_is_awaited) {
    __shared__ int s[128];
    __pipeline_memcpy_async(s + T, a + G, 4);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    b[G] = s[T];
    __syncthreads();
    b[G] += s[127 - T];
}
KERNEL(race_copy_is_not_awaited) {
    __shared__ int s[128];
    __pipeline_memcpy_async(s + T, a + G, 4);  // here
    __pipeline_commit();
    __syncthreads();
    b[G] = s[T];  // here
}
KERNEL(race_newer_group_is_in_flight) {
    __shared__ int s[2][128];
    __pipeline_memcpy_async(s[0] + T, a + G, 4);
    __pipeline_commit();
    __pipeline_memcpy_async(s[1] + T, a + G, 4);  // here
    __pipeline_commit();
    __pipeline_wait_prior(1);
    b[G] = s[0][T];
    b[G + 512] = s[1][T];  // here
}
KERNEL(race_barrier_comes_before_the_wait) {
    __shared__ int s[128];
    __pipeline_memcpy_async(s + T, a + G, 4);  // here
    __pipeline_commit();
    __syncthreads();
    __pipeline_wait_prior(0);
    b[G] = s[T ^ 1];  // here
}
#pragma nv_diag_suppress static_var_with_dynamic_init
KERNEL(clean_mbarrier_with_copies) {
    __shared__ Barrier barrier;
    __shared__ alignas(16) int s[128];
    if (T == 0) init(&barrier, 128);
    __syncthreads();
    for (int round = 0; round < 3; round++) {
        cuda::memcpy_async(s + T, a + G, cuda::aligned_size_t<4>(4), barrier);
        barrier.arrive_and_wait();
        b[G] = s[127 - T];
        barrier.arrive_and_wait();
    }
}
KERNEL(race_write_after_the_arrival) {
    __shared__ Barrier barrier;
    __shared__ int s[128];
    if (T == 0) init(&barrier, 128);
    __syncthreads();
    auto token = barrier.arrive();
    s[T] = G;  // here
    barrier.wait(cuda::std::move(token));
    b[G] = s[127 - T];  // here
}
KERNEL(race_mbarrier_is_not_ready) {
    __shared__ Barrier barrier;
    if (T == 0) init(&barrier, 128);  // here
    barrier.arrive_and_wait();  // here
}

// ---- Memory that nothing wrote

KERNEL(uninitialized_counter_in_shared_memory) {
    __shared__ int count;
    b[G] = atomicAdd(&count, 1);  // here
}
KERNEL(uninitialized_in_a_later_block) {
    __shared__ int s[128];
    if (B < 3) s[T] = G;
    __syncthreads();
    b[G] = s[127 - T];  // here
}
KERNEL(uninitialized_loop_bound) {
    __shared__ unsigned bounds[128];
    if (T) bounds[T] = 1;
    __syncthreads();
    unsigned x = G, bound = bounds[T];  // here
    for (unsigned i = 0; i < bound; i++) x = x * x + i;
    b[G] = x;
}
KERNEL(uninitialized_index) {
    a[b[G]] = 1;  // here
}
KERNEL(uninitialized_heap) {
    int *block = (int *)malloc(64);
    block[a[0]] = 1;
    b[G] = block[a[1] + 1];  // here
    free(block);
}
KERNEL(clean_heap_is_reused) {
    if (T) return;
    for (int round = 0; round < 24; round++) {
        int *block = (int *)malloc(1 << 19);
        block[a[0]] = G;
        b[G] = block[a[1]];
        free(block);
    }
}
KERNEL(clean_reads_that_a_condition_guards) {
    __shared__ int s[128], one;
    if (T < 40) s[T] = G;
    if (T == 0 && a[0]) one = G;
    __syncthreads();
    int sum = T < 40 ? s[T] : 0;
    for (int i = 0; i < a[1] + 3; i++) sum += a[i] ? one : 1;
    b[G] = sum;
}
KERNEL(clean_load_is_hoisted_out_of_its_condition) {
    __shared__ int one, two;
    if (T == 0 && a[0]) one = two = G;
    __syncthreads();
    if (T == a[1] - 1 && two > 0) b[0] = 1;
#pragma unroll 1
    for (int i = 0; i < a[1] + 3; i++)
        if (a[i]) b[i] = one / a[i + 1];
}
KERNEL(race_load_is_hoisted_out_of_its_loop) {
    __shared__ int total;
    if (T == 127) total = a[0] + 1;  // here
    for (int i = T; i < a[1] + 1024; i += 128)
        b[B * 1024 + i] = a[i] / total;  // here
}
KERNEL(race_load_is_selected) {
    __shared__ int one[2];
    if (T == 100) one[a[0]] = G;  // here
    b[G] = T == 5 ? one[0] : 7;  // here
}
KERNEL(race_selected_value_is_used_after_a_barrier) {
    __shared__ int one;
    int sum = 0;
#pragma unroll
    for (int i = 0; i < 2; i++) {
        if (T == 40) one = a[i] + i;  // here
        __syncthreads();
        if (T == 0) sum += one;  // here
    }
    b[G] = sum;
}
KERNEL(uninitialized_value_is_selected_after_a_barrier) {
    __shared__ int one[2];
    if (T == 0 && a[0]) one[a[1]] = 0;
    __syncthreads();
    int mine = T == 9 ? one[0] : 7;  // here
    __syncthreads();
    if (T == 0) one[a[1]] = 1;
    __syncthreads();
    b[G] = mine + one[a[2]];
}
KERNEL(race_selected_value_is_summed_in_a_loop) {
    __shared__ int one;
    int sum = 0;
#pragma unroll 1
    for (int i = 0; i < a[9] + 3; i++) {
        if (T == 40) one = a[i] + i;  // here
        __syncthreads();
        if (T == 0) sum += one;  // here
    }
    b[G] = sum;
}
KERNEL(clean_threads_take_turns_with_a_variable) {
    __shared__ int one;
    int sum = 0;
#pragma unroll 1
    for (int i = 0; i < a[9] + 5; i++) {
        if (T == i) one = i;
        if (T == i + 64) __nanosleep(1);
        if (T == i) sum += one;
        __syncthreads();
    }
    b[G] = sum;
}
KERNEL(clean_nested_conditions) {
    __shared__ int one;
    if (T == 0 && a[0]) one = G;
    __syncthreads();
    int first = a[1], second = a[2];
    b[G] = (second == 1 && first == 0 && one > 0) ? 1 : 2;
    b[G + 512] = second ? (first ? 3 : one) : 4;
}
KERNEL(uninitialized_in_a_condition) {
    __shared__ int flags[2];
    flags[a[0] + 1] = 0;
    __syncthreads();
    if (T == 4 && flags[0] > 0) b[B] = 1;  // here
}
KERNEL(clean_only_the_writer_reads) {
    __shared__ int one[2];
    if (T == 5) one[a[0]] = G;
    int mine = T == 5 ? one[0] : 7;
    b[G] = mine;
}
