/* TensorRT-RTX 1.7 without its engines. The network and the parser are NVIDIA's own; building an
 * engine writes zeros, and the runtime makes an object of them that can be set up but not run.
 *
 * The numbers are positions in the classes' tables of functions, as in ../tensorrt/tensorrt.c.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SLOTS = 64, BUILD_TO_STREAM = 17, WRITE = 4, ENGINE_HEADER = 64 };
typedef struct Object { void **table; struct Object *inner; } Object;
typedef struct { int32_t rank; int64_t sizes[8]; } Dims;

static bool build_to_stream(Object *builder, Object *network, Object *config, Object *stream) {
    static const char engine[ENGINE_HEADER];
    int64_t (*write)(Object *, const void *, int64_t) = stream->table[WRITE];
    return write(stream, engine, sizeof engine) == sizeof engine;
}

Object *createInferBuilder_INTERNAL(void *logger, int version) {
    /* Two words of type information come before a table. */
    static void *copy[2 + SLOTS];
    void *library = dlopen("libtensorrt_rtx.so.1", RTLD_NOW);
    Object *(*real)(void *, int) = dlsym(library, "createInferBuilder_INTERNAL");
    Object *builder = real(logger, version);
    if (!builder) return NULL;
    memcpy(copy, builder->inner->table - 2, sizeof copy);
    builder->inner->table = copy + 2;
    builder->inner->table[BUILD_TO_STREAM] = build_to_stream;
    return builder;
}

static void missing(void) {
    fputs("placement's TensorRT-RTX stand-in lacks a function that the plugin called\n", stderr);
    abort();
}
static bool succeed(void) { return true; }

/* One of each is enough, since they hold nothing. Slots 0 and 1 are destructors. */
#define OBJECT(name, ...) \
    static void *name##_table[SLOTS] = {[0 ... SLOTS - 1] = missing, [0 ... 1] = succeed, __VA_ARGS__}; \
    static Object name = {name##_table, &name}; \
    static Object *get_##name(void) { return &name; }

static int32_t none(void) { return 0; }
static Dims scalar(void) { return (Dims){0}; }
OBJECT(settings, [2 ... SLOTS - 1] = succeed)
OBJECT(context)
OBJECT(engine, [15] = scalar /* getTensorShape */, [29] = none /* auxiliary streams */,
       [47] = get_context, [48] = get_settings)
OBJECT(runtime, [3] = get_engine /* deserializeCudaEngine */)

Object *createInferRuntime_INTERNAL(void) { return get_runtime(); }
