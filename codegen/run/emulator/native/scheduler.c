// Runs threadgroups one after another. Each thread is a fiber that runs until it must wait.
#include "runtime.h"

typedef enum { FRESH, READY, AT_SIMD_CALL, AT_BARRIER, FINISHED } Status;

typedef struct {
  Status status;
  u32 fences;
  u64 call_path;
  u8 *stack;
  void *saved;
} Fiber;

State state;

static Fiber fibers[MAX_THREADS];
static SimdCall simd_calls[MAX_THREADS];
static u32 thread_positions[MAX_THREADS][3], group_position[3];
static u8 *stacks[MAX_THREADS];
static u32 stacks_held;
static u64 loops_left;
static void *scheduler, *host;

_Noreturn void fault(const char *format, ...) {
  __builtin_va_list arguments;
  __builtin_va_start(arguments, format);
  vsnprintf(state.launch->fault, sizeof state.launch->fault, format, arguments);
  __builtin_va_end(arguments);
  state.launch->fault_thread = state.first_thread + state.thread;
  void *abandoned;
  switch_stack(&abandoned, host);
  __builtin_unreachable();
}

// Null when memory is short.
static u8 *map_stack(void) {
  enum { GUARD_BYTES = 64 << 10, READ_WRITE = 3, PRIVATE_ANONYMOUS = 0x22 };
  u8 *memory = mmap(0, GUARD_BYTES + STACK_BYTES, 0, PRIVATE_ANONYMOUS, -1, 0);
  if (memory == (u8 *)-1 || mprotect(memory + GUARD_BYTES, STACK_BYTES, READ_WRITE)) return 0;
  return memory + GUARD_BYTES;
}

static void run_fiber(void) {
  state.launch->kernel->run_thread();
  fibers[state.thread].status = FINISHED;
  switch_stack(&fibers[state.thread].saved, scheduler);
}

static void resume(u32 thread) {
  Fiber *fiber = &fibers[thread];
  int is_fresh = fiber->status == FRESH;
  state.thread = thread;
  if (is_fresh) {
    if (!stacks[stacks_held] && !(stacks[stacks_held] = map_stack())) fault("out of memory");
    fiber->stack = stacks[stacks_held];
    u32 stagger = stacks_held % 16 * 256; // or all stacks would compete for the same cache sets
    fiber->saved = prepare_stack(fiber->stack + STACK_BYTES - stagger, run_fiber);
  }
  state.stack = fiber->stack;
  switch_stack(&scheduler, fiber->saved);
  // A thread that never waits hands its stack on, so most kernels touch only one.
  if (is_fresh && fiber->status != FINISHED) stacks_held++;
}

// A barrier in a helper is a different barrier for each place that calls the helper.
static u64 hash_call_path(void) {
  u64 hash = 0;
  for (u64 *frame = __builtin_frame_address(0); frame; frame = (u64 *)frame[0])
    hash = (hash ^ frame[1]) * 0x100000001b3;
  return hash;
}

static void wait_at(Status status, u32 fences) {
  Fiber *fiber = &fibers[state.thread];
  fiber->status = status;
  fiber->fences = fences;
  fiber->call_path = hash_call_path();
  switch_stack(&fiber->saved, scheduler);
}

// Releases threads [first, end) if any waits with `status`. All must then be at the same place.
static int release(u32 first, u32 end, Status status, u32 fenced[2]) {
  u32 waiter = first;
  while (waiter < end && fibers[waiter].status != status) waiter++;
  if (waiter == end) return 0;

  u32 fences = fibers[waiter].fences;
  for (u32 other = first; other < end; other++) {
    if (fibers[other].status != status || fibers[other].call_path != fibers[waiter].call_path) {
      state.thread = waiter;
      fault("divergent %s: thread %u %s", status == AT_BARRIER ? "barrier" : "SIMD call", other,
            fibers[other].status == FINISHED ? "returned without it" : "waits somewhere else");
    }
    fences &= fibers[other].fences;
  }
  for (u32 thread = first; thread < end; thread++) fibers[thread].status = READY;
  if (fences) state.clock++;
  if (fences & FENCE_DEVICE) fenced[0] = state.clock;
  if (fences & FENCE_THREADGROUP) fenced[1] = state.clock;
  return 1;
}

static void run_simd_group(u32 first) {
  u32 end = first + SIMD_WIDTH < state.group_size ? first + SIMD_WIDTH : state.group_size;
  for (;;) {
    for (u32 thread = first; thread < end; thread++) resume(thread);
    if (!release(first, end, AT_SIMD_CALL, state.simd_fenced[first / SIMD_WIDTH])) return;
    resolve_simd(&simd_calls[first], end - first);
  }
}

static void run_group(void) {
  state.group_started = ++state.clock;
  stacks_held = 0;
  loops_left = state.launch->loop_limit;
  for (u32 thread = 0; thread < state.group_size; thread++) fibers[thread].status = FRESH;
  do {
    for (u32 first = 0; first < state.group_size; first += SIMD_WIDTH) run_simd_group(first);
  } while (release(0, state.group_size, AT_BARRIER, state.group_fenced));
}

static void unflatten(u32 index, const u32 extent[3], u32 position[3]) {
  position[0] = index % extent[0];
  position[1] = index / extent[0] % extent[1];
  position[2] = index / extent[0] / extent[1];
}

static void run_grid(void) {
  const u32 *groups = state.launch->groups, *threads = state.launch->threads;
  state.group_size = threads[0] * threads[1] * threads[2];
  bind_memory();
  for (u32 thread = 0; thread < state.group_size; thread++)
    unflatten(thread, threads, thread_positions[thread]);
  for (u32 group = 0; group < groups[0] * groups[1] * groups[2]; group++) {
    unflatten(group, groups, group_position);
    state.first_thread = group * state.group_size;
    run_group();
  }
  switch_stack(&scheduler, host);
}

// The scheduler has a stack of its own, so that `fault` can leave from anywhere in one switch.
EXPORT void emu_launch(Launch *launch) {
  static _Alignas(16) u8 scheduler_stack[64 << 10];
  state = (State){.launch = launch};
  catch_signals();
  u64 float_mode = flush_subnormals();
  switch_stack(&host, prepare_stack(scheduler_stack + sizeof scheduler_stack, run_grid));
  restore_float_mode(float_mode);
  release_signals();
  forget_accesses();
}

EXPORT void emu_threadgroup_barrier(u32 fences) { wait_at(AT_BARRIER, fences); }

EXPORT void emu_simdgroup_barrier(u32 fences) {
  simd_calls[state.thread].operation = SIMD_BARRIER;
  wait_at(AT_SIMD_CALL, fences);
}

EXPORT u32 emu_simd(u32 operation, u32 kind, u32 bits, u32 source_lane) {
  simd_calls[state.thread] = (SimdCall){operation, kind, bits, source_lane};
  wait_at(AT_SIMD_CALL, 0);
  return simd_calls[state.thread].bits;
}

EXPORT void emu_matrix_multiply(float a0, float a1, float b0, float b1, float c0, float c1) {
  simd_calls[state.thread] =
      (SimdCall){SIMD_MATRIX_MULTIPLY, .a = {a0, a1}, .b = {b0, b1}, .total = {c0, c1}};
  wait_at(AT_SIMD_CALL, 0);
}

EXPORT float emu_matrix_result(u32 element) { return simd_calls[state.thread].total[element]; }

EXPORT void emu_count(u32 kind, u64 amount) { state.launch->counts[kind] += amount; }

EXPORT u32 emu_lane(void) { return state.thread % SIMD_WIDTH; }

EXPORT u32 emu_position(u32 attribute, u32 axis) {
  u32 groups = state.launch->groups[axis], threads = state.launch->threads[axis];
  u32 in_group = thread_positions[state.thread][axis];
  switch (attribute) {
  case thread_position_in_grid: return group_position[axis] * threads + in_group;
  case thread_position_in_threadgroup: return in_group;
  case threadgroup_position_in_grid: return group_position[axis];
  case threadgroups_per_grid: return groups;
  case threads_per_grid: return groups * threads;
  case threads_per_threadgroup:
  case dispatch_threads_per_threadgroup: return threads;
  case thread_index_in_threadgroup: return state.thread;
  case thread_index_in_simdgroup: return state.thread % SIMD_WIDTH;
  case simdgroup_index_in_threadgroup: return state.thread / SIMD_WIDTH;
  case simdgroups_per_threadgroup:
  case dispatch_simdgroups_per_threadgroup: return (state.group_size - 1) / SIMD_WIDTH + 1;
  case thread_index_in_quadgroup: return state.thread % 4;
  case quadgroup_index_in_threadgroup: return state.thread / 4;
  default: return SIMD_WIDTH;
  }
}

EXPORT void emu_loop(void) {
  if (!loops_left--)
    fault("endless loop: over %lu iterations in one threadgroup", state.launch->loop_limit);
}

// The numbers are clang's, for the checks that toolchain.py turns on.
EXPORT void emu_trap(u32 check) {
  enum { DIVISION = 3, ARRAY_BOUNDS = 18 };
  if (check == DIVISION) fault("integer division by zero");
  if (check == ARRAY_BOUNDS)
    fault("out-of-bounds index into a thread, threadgroup or constant array");
  fault("unreachable code, such as the end of a function that should return a value");
}

EXPORT int emu_component(long index, int count) {
  fault("out-of-bounds index %ld into a vector of %d", index, count);
}
