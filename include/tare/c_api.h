/* The runtime for C99 and later, and for C++ compilers too old for tare/engine.h. Each function
 * is the one of the same name there, which documents it. See docs/api.md. */
#ifndef TARE_C_API_H
#define TARE_C_API_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
/* NOLINTBEGIN(readability-identifier-naming) */

typedef enum tare_status {
  TARE_OK = 0,
  TARE_INVALID_ARGUMENT = 1, /* the call makes no sense */
  TARE_BAD_INPUT = 2,        /* a file is missing, damaged or of the wrong kind */
  TARE_UNSUPPORTED = 3,      /* valid, but tare cannot do it */
  TARE_DOES_NOT_FIT = 4,     /* over the budget, or more than is free */
  TARE_UNAVAILABLE = 5,      /* no GPU, or not the one that the engine was built for */
  TARE_SYSTEM = 6,           /* the operating system or the driver failed */
  TARE_INTERNAL = 7          /* a fault in tare */
} tare_status;

typedef enum tare_type {
  TARE_FLOAT32 = 0,
  TARE_FLOAT16 = 1,
  TARE_INT64 = 2,
  TARE_INT32 = 3,
  TARE_INT8 = 4,
  TARE_UINT8 = 5,
  TARE_BOOL = 6,
  TARE_BFLOAT16 = 7,
  TARE_INT16 = 8,
  TARE_FLOAT8 = 9, /* E4M3 */
  TARE_INT4 = 10,  /* an input or output holds each in a byte, as for the next */
  TARE_UINT4 = 11,
  TARE_FLOAT64 = 13,
  TARE_UINT16 = 14,
  TARE_UINT32 = 15,
  TARE_UINT64 = 16
} tare_type;

typedef enum tare_device { TARE_CPU = 0, TARE_CUDA = 1 } tare_device;

/* Flags of tare_engine_load. */
enum {
  TARE_LOAD_EXCLUSIVE = 1,      /* nothing else in the process uses CUDA: trim its context */
  TARE_LOAD_NO_MEMORY_CHECK = 2 /* load even what does not seem to fit */
};
/* Flags of tare_context_create. */
enum { TARE_CONTEXT_NO_BUFFERS = 1 /* the caller binds every input and output */ };

typedef struct tare_engine tare_engine;
typedef struct tare_context tare_context;
typedef struct tare_generator tare_generator;

/* An input or an output. It belongs to its engine. Later releases may add fields at the end. */
typedef struct tare_port {
  const char* name;
  tare_type type;
  size_t rank;
  const int64_t* min; /* its extents may be anywhere from `min` to `max` */
  const int64_t* max;
  int64_t bytes; /* at `max` */
} tare_port;

/* The totals of a ledger, in bytes. */
typedef struct tare_ledger {
  int64_t peak; /* what a budget bounds */
  int64_t host;
  int64_t device;
  int64_t device_startup;
} tare_ledger;

const char* tare_version(void);
/* Why this thread's latest call that failed did so. Valid until its next one that fails. */
const char* tare_last_error(void);

/* Needs no GPU and reads no weights. */
tare_status tare_read_ledger(const char* path, tare_ledger* ledger);

/* `device` says which GPU. On failure `*engine` is NULL. */
tare_status tare_engine_load(const char* path, int device, unsigned flags, tare_engine** engine);
tare_status tare_engine_load_bytes(const void* data, size_t bytes, int device, unsigned flags,
                                   tare_engine** engine);
/* Its contexts stay usable. NULL is ignored. */
void tare_engine_free(tare_engine* engine);

/* These cannot fail, and need an engine that is not NULL. */
tare_device tare_engine_device(const tare_engine* engine);
tare_ledger tare_engine_ledger(const tare_engine* engine);
int64_t tare_engine_arena_bytes(const tare_engine* engine);
/* NULL after the last. */
const tare_port* tare_engine_input(const tare_engine* engine, size_t index);
const tare_port* tare_engine_output(const tare_engine* engine, size_t index);

/* With a NULL `arena` the context allocates its own. On failure `*context` is NULL. */
tare_status tare_context_create(const tare_engine* engine, void* arena, size_t arena_bytes,
                                unsigned flags, tare_context** context);
void tare_context_free(tare_context* context); /* NULL is ignored */

tare_status tare_context_set_shape(tare_context* context, const char* input, const int64_t* dims,
                                   size_t rank);
/* `*dims` is valid until the next tare_context_set_shape. */
tare_status tare_context_shape(tare_context* context, const char* port, const int64_t** dims,
                               size_t* rank);

/* Memory on the engine's device. */
tare_status tare_context_bind(tare_context* context, const char* port, void* data);
tare_status tare_context_buffer(tare_context* context, const char* port, void** data);
/* Copies from and to host memory. */
tare_status tare_context_write(tare_context* context, const char* input, const void* from,
                               size_t bytes);
tare_status tare_context_read(tare_context* context, const char* output, void* to, size_t bytes);

tare_status tare_context_run(tare_context* context);
/* `stream` is a cudaStream_t or a CUstream. */
tare_status tare_context_enqueue(tare_context* context, void* stream);

tare_status tare_context_reset(tare_context* context);
int64_t tare_context_state_length(const tare_context* context); /* which is not NULL */

/* tare/generate.h documents these. On failure `*generator` is NULL. */
tare_status tare_generator_create(const tare_engine* engine, tare_generator** generator);
void tare_generator_free(tare_generator* generator); /* NULL is ignored */
tare_status tare_generator_set_sampling(tare_generator* generator, float temperature, int64_t top_k,
                                        float top_p, uint64_t seed);
tare_status tare_generator_reset(tare_generator* generator);
tare_status tare_generator_encode(tare_generator* generator, const int64_t* tokens, size_t count);
tare_status tare_generator_feed(tare_generator* generator, const int64_t* tokens, size_t count);
tare_status tare_generator_next(tare_generator* generator, int64_t* token);
tare_status tare_generator_logits(tare_generator* generator, const float** logits, size_t* count);
/* These cannot fail, and need a generator that is not NULL. */
int tare_generator_is_end(const tare_generator* generator, int64_t token);
int64_t tare_generator_length(const tare_generator* generator);
int64_t tare_generator_room(const tare_generator* generator);
tare_context* tare_generator_context(tare_generator* generator); /* its own: do not free it */

/* NOLINTEND(readability-identifier-naming) */
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
