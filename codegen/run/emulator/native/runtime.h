// What the parts of the runtime share. It runs one launch at a time; runtime.py holds the lock.
#pragma once
#include "protocol.h"

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long u64;

#define EXPORT __attribute__((visibility("default")))
#define BITS_AS(type, value) __builtin_bit_cast(type, value)

enum { MAX_BUFFERS = 31, MAX_THREADS = 1024, SIMD_WIDTH = 32, STACK_BYTES = 256 << 10 };

// The C library is already in the process. Declaring what is used spares us its headers.
void *calloc(u64 count, u64 size);
void free(void *memory);
void *memmove(void *to, const void *from, u64 size);
void *memset(void *to, int byte, u64 size);
void *mmap(void *address, u64 size, int protection, int flags, int file, long offset);
int mprotect(void *address, u64 size, int protection);
int snprintf(char *text, u64 size, const char *format, ...);
int vsnprintf(char *text, u64 size, const char *format, __builtin_va_list arguments);

// Buffer and Launch are mirrored in runtime.py, Variable and Kernel in instrument.py.
typedef struct {
  u8 *data;
  u64 size, writeable;
  u64 loaded, stored, widest;
} Buffer;

typedef struct {
  u8 *data;
  u64 size, is_threadgroup;
  const char *name;
} Variable;

typedef struct {
  void (*run_thread)(void);
  u64 variable_count;
  Variable variables[];
} Kernel;

typedef struct {
  const Kernel *kernel;
  u32 groups[3], threads[3];
  u64 loop_limit, buffer_count;
  Buffer buffers[MAX_BUFFERS];
  u32 is_approximate, error_seed;
  u64 *counts; // null unless the kernel was compiled for counting
  u64 fault_thread;
  char fault[400];
} Launch;

// Where the launch stands. The clock ticks at each barrier and at the start of each threadgroup.
typedef struct {
  Launch *launch;
  u32 group_size, first_thread; // first_thread numbers this group's thread 0 across the grid
  u32 thread;                   // within the group
  u8 *stack;                    // lowest address of the running thread's stack
  u32 clock, group_started;
  u32 group_fenced[2], simd_fenced[MAX_THREADS / SIMD_WIDTH][2]; // indexed by is_threadgroup
} State;

extern State state;

// scheduler.c: abandons the launch.
_Noreturn void fault(const char *format, ...) __attribute__((format(printf, 1, 2)));

// machine.c
void switch_stack(void **save, void *resume);
void *prepare_stack(u8 *top, void (*start)(void));
u64 flush_subnormals(void);
void restore_float_mode(u64 mode);

// signals.c
void catch_signals(void);
void release_signals(void);

// memory.c
void bind_memory(void);

// races.c
typedef enum { LOAD, STORE, ATOMIC_LOAD, ATOMIC_STORE } Access;
typedef struct {
  enum { NO_HAZARD, UNWRITTEN, RACE } kind;
  const char *earlier_access;
  u32 earlier_thread;
} Hazard;
Hazard record_access(u64 address, u64 size, Access access, int is_threadgroup);
void forget_accesses(void);

// simd.c
typedef struct {
  u32 operation, kind, bits, source_lane;
  float a[2], b[2], total[2]; // a lane's part of a matrix product
} SimdCall;
void resolve_simd(SimdCall *calls, u32 lanes);

// math.c
float emu_fmin(float x, float y);
float emu_fmax(float x, float y);
