// Checks each access and turns the kernel's pointer into a real one.
//
// A kernel never sees a real address outside its stack. The top 16 bits of its pointers name a
// buffer or variable, and the rest start mid-range, so an overrun in either direction is charged
// to the right buffer even when another lies next to it.
#include "runtime.h"

enum { TAG_SHIFT = 48, FIRST_BUFFER_TAG = 1, FIRST_VARIABLE_TAG = 32 }; // as in instrument.py
enum { THREADGROUP_BYTES = 32 << 10 };

typedef struct {
  u64 start; // as the kernel sees it
  int may_store, may_race;
} Binding;

static Binding bindings[MAX_BUFFERS];
static const char *const access_names[] = {"load", "store", "atomic load", "atomic store"};

static u64 origin(u64 tag) { return tag << TAG_SHIFT | 1ul << (TAG_SHIFT - 1); }

void bind_memory(void) {
  for (u64 slot = 0; slot < state.launch->buffer_count; slot++) {
    u64 low_bits = (u64)state.launch->buffers[slot].data % 4096; // a kernel may test alignment
    bindings[slot] = (Binding){.start = origin(FIRST_BUFFER_TAG + slot) + low_bits};
  }
  const Kernel *kernel = state.launch->kernel;
  u64 total = 0;
  for (u64 i = 0; i < kernel->variable_count; i++)
    if (kernel->variables[i].is_threadgroup) total += kernel->variables[i].size;
  if (total > THREADGROUP_BYTES)
    fault("too much threadgroup memory: %lu bytes, where %d fit", total, THREADGROUP_BYTES);
}

EXPORT u64 emu_buffer(u32 slot, u32 may_store) {
  if (slot >= state.launch->buffer_count) fault("buffer %u is not bound", slot);
  if (may_store && !bindings[slot].may_store) {
    // Only memory that some slot can store to needs a record of its accesses.
    const Buffer *buffers = state.launch->buffers, *own = &buffers[slot];
    bindings[slot].may_store = 1;
    for (u64 other = 0; other < state.launch->buffer_count; other++)
      if (buffers[other].data < own->data + own->size &&
          own->data < buffers[other].data + buffers[other].size)
        bindings[other].may_race = 1;
  }
  return bindings[slot].start;
}

typedef struct {
  u64 tag, offset, size;
  Access access;
} Request;

static _Noreturn void refuse(Request request, const char *problem, const char *detail) {
  char place[120];
  u64 extent;
  if (request.tag < FIRST_VARIABLE_TAG) {
    extent = state.launch->buffers[request.tag - FIRST_BUFFER_TAG].size;
    snprintf(place, sizeof place, "buffer %lu", request.tag - FIRST_BUFFER_TAG);
  } else {
    const Variable *variable = &state.launch->kernel->variables[request.tag - FIRST_VARIABLE_TAG];
    extent = variable->size;
    snprintf(place, sizeof place, "%s variable '%s'",
             variable->is_threadgroup ? "threadgroup" : "constant", variable->name);
  }
  fault("%s: %lu-byte %s at byte %ld of %s (%lu bytes)%s", problem, request.size,
        access_names[request.access], (long)request.offset, place, extent, detail);
}

static _Noreturn void refuse_hazard(Request request, Hazard hazard) {
  if (hazard.kind == UNWRITTEN) refuse(request, "read of unwritten threadgroup memory", "");
  char detail[120];
  snprintf(detail, sizeof detail, " is not ordered with the %s by thread %u of threadgroup %u",
           hazard.earlier_access, hazard.earlier_thread % state.group_size,
           hazard.earlier_thread / state.group_size);
  refuse(request, "data race", detail);
}

static inline int stores(Access access) { return access == STORE || access == ATOMIC_STORE; }

static inline __attribute__((always_inline)) u8 *
check(Request request, u64 alignment, u8 *data, u64 extent, int may_store, int may_race,
      int is_threadgroup) {
  if (request.offset > extent || request.size > extent - request.offset)
    refuse(request, "out-of-bounds access", "");
  if (stores(request.access) && !may_store) refuse(request, "write to read-only memory", "");
  u8 *real = data + request.offset;
  if ((u64)real & (alignment - 1)) refuse(request, "misaligned access", "");
  // An optimiser may load early what it then does not use, which would look like a race.
  if (may_race && !state.launch->counts) {
    Hazard hazard = record_access((u64)real, request.size, request.access, is_threadgroup);
    if (hazard.kind != NO_HAZARD) refuse_hazard(request, hazard);
  }
  return real;
}

static u8 *resolve_tagged(u64 pointer, u64 size, u64 alignment, Access access) {
  u64 tag = pointer >> TAG_SHIFT;
  u64 slot = tag - FIRST_BUFFER_TAG, index = tag - FIRST_VARIABLE_TAG;
  if (slot < state.launch->buffer_count) {
    Buffer *buffer = &state.launch->buffers[slot];
    const Binding *binding = &bindings[slot];
    *(stores(access) ? &buffer->stored : &buffer->loaded) += size;
    if (size > buffer->widest) buffer->widest = size;
    return check((Request){tag, pointer - binding->start, size, access}, alignment, buffer->data,
                 buffer->size, binding->may_store && buffer->writeable, binding->may_race, 0);
  }
  if (index < state.launch->kernel->variable_count) {
    const Variable *variable = &state.launch->kernel->variables[index];
    int shared = variable->is_threadgroup;
    return check((Request){tag, pointer - origin(tag), size, access}, alignment, variable->data,
                 variable->size, shared, shared, 1);
  }
  fault("wild pointer: %lu-byte %s at %#lx", size, access_names[access], pointer);
}

static inline u8 *resolve(u64 pointer, u64 size, u64 alignment, Access access) {
  u64 depth = pointer - (u64)state.stack;
  if (depth < STACK_BYTES && size <= STACK_BYTES - depth) return (u8 *)pointer;
  return resolve_tagged(pointer, size, alignment, access);
}

EXPORT u8 *emu_load(u64 pointer, u64 size, u64 alignment) {
  return resolve(pointer, size, alignment, LOAD);
}

EXPORT u8 *emu_store(u64 pointer, u64 size, u64 alignment) {
  return resolve(pointer, size, alignment, STORE);
}

// A kernel marks as volatile the stores of which any one may win.
EXPORT u8 *emu_volatile_store(u64 pointer, u64 size, u64 alignment) {
  return resolve(pointer, size, alignment, ATOMIC_STORE);
}

EXPORT void emu_copy(u64 to, u64 to_alignment, u64 from, u64 from_alignment, u64 size) {
  const u8 *source = resolve(from, size, from_alignment, LOAD);
  memmove(resolve(to, size, to_alignment, STORE), source, size);
}

EXPORT void emu_fill(u64 to, u64 alignment, u8 byte, u64 size) {
  memset(resolve(to, size, alignment, STORE), byte, size);
}

EXPORT u32 emu_atomic_load(u64 pointer) { return *(u32 *)resolve(pointer, 4, 4, ATOMIC_LOAD); }

EXPORT void emu_atomic_store(u64 pointer, u32 bits) {
  *(u32 *)resolve(pointer, 4, 4, ATOMIC_STORE) = bits;
}
