/* As much of TensorRT 10 as ONNX Runtime needs to partition a graph and go through a run.
 *
 * TensorRT's objects are C++ classes, reached through tables of function pointers; the numbers
 * below are positions in those tables. Which nodes are accepted is decided in Python, by
 * standin_parser/. An engine claims to have no inputs, so ONNX Runtime builds it at once.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SLOTS = 128, MAX_RANK = 8, OUTPUT_MODE = 2 };
typedef struct { int32_t rank; int64_t sizes[MAX_RANK]; } Dims;

/* Every object has this layout. Each lives as long as the process. */
typedef struct Object {
    void **table;
    struct Object *self;    /* TensorRT's wrappers call through their second word */
    struct Object *network; /* of a parser, a serialised engine, an engine or a context */
    struct Object **parts;  /* a network's outputs, or a parser's groups */
    int64_t count;          /* of parts, or of a group's nodes */
    int64_t *nodes;         /* of a group */
    char *name;             /* of an output */
    Dims dims;
} Object;

static void fail(const char *why) {
    fprintf(stderr, "placement's TensorRT stand-in: %s\n", why);
    abort();
}
static void unknown(void) { fail("ONNX Runtime called a function that it does not have"); }
static int64_t zero(void) { return 0; }
static bool yes(void) { return true; }

static Object *create(void **table, Object *network) {
    Object *object = calloc(1, sizeof *object);
    *object = (Object){.table = table, .self = object, .network = network};
    return object;
}
static Object *add_part(Object *whole, void **table) {
    whole->parts = realloc(whole->parts, (whole->count + 1) * sizeof *whole->parts);
    return whole->parts[whole->count++] = create(table, NULL);
}
static int64_t count_parts(Object *whole) { return whole->count; }

/* Slots 0 and 1 are destructors. */
#define TABLE(name, ...) \
    static void *name[SLOTS] = {[0 ... SLOTS - 1] = unknown, [0 ... 1] = zero, __VA_ARGS__}

/* A network is only its outputs. */

static const char *tensor_name(Object *tensor) { return tensor->name; }
TABLE(TENSOR, [3] = tensor_name);
static Object *output_at(Object *network, int index) { return network->parts[index]; }
TABLE(NETWORK, [12] = zero /* layers */, [14] = zero /* inputs */, [16] = count_parts, [17] = output_at);

/* The parser hands the model to Python, which answers through the two standin_add functions. */

typedef bool Reader(Object *target, const void *model, size_t size);
Reader *standin_find_groups, *standin_find_outputs;

void standin_add_group(Object *parser, const int64_t *nodes, int64_t count) {
    Object *group = add_part(parser, NULL);
    group->count = count;
    group->nodes = memcpy(malloc(count * sizeof *nodes), nodes, count * sizeof *nodes);
}
void standin_add_output(Object *network, const char *name, const int64_t *sizes, int64_t rank) {
    Object *tensor = add_part(network, TENSOR);
    tensor->name = strdup(name);
    tensor->dims.rank = rank < MAX_RANK ? rank : MAX_RANK;
    memcpy(tensor->dims.sizes, sizes, tensor->dims.rank * sizeof *sizes);
}

static void connect_python(void) {
    int (*lock)(void) = dlsym(RTLD_DEFAULT, "PyGILState_Ensure");
    int (*run)(const char *, void *) = dlsym(RTLD_DEFAULT, "PyRun_SimpleStringFlags");
    void (*unlock)(int) = dlsym(RTLD_DEFAULT, "PyGILState_Release");
    if (!lock || !run || !unlock) fail("it works only inside CPython");
    int state = lock();
    run("__import__('runpy').run_path(__import__('os').environ['PLACEMENT_WORKER'])"
        "['find_function']('providers.tensorrt.standin_parser.callbacks.connect')()", NULL);
    unlock(state);
    if (!standin_find_groups) fail("its parser could not be loaded");
}

static bool parse(Object *parser, const void *model, size_t size) {
    return standin_find_outputs(parser->network, model, size);
}
static bool supports_model(Object *parser, const void *model, size_t size) {
    parser->count = 0;
    return standin_find_groups(parser, model, size);
}
static int64_t *group_nodes(Object *parser, int64_t index, int64_t *count) {
    *count = parser->parts[index]->count;
    return parser->parts[index]->nodes;
}
TABLE(PARSER, [0] = parse, [1] = unknown, [8 ... 9] = zero /* its destructors */,
      [17] = supports_model, [18] = count_parts, [19] = yes, [20] = group_nodes);

/* A run leaves the outputs as they were allocated. */

static Dims output_shape(Object *context, const char *name) {
    Object **tensor = context->network->parts;
    while (strcmp((*tensor)->name, name)) tensor++;
    return (*tensor)->dims;
}
TABLE(CONTEXT, [22] = output_shape, [24] = yes /* setTensorAddress */, [37] = yes /* enqueueV3 */);

static Object *create_context(Object *engine) { return create(CONTEXT, engine->network); }
static int io_count(Object *engine) { return engine->network->count; }
static const char *io_name(Object *engine, int index) { return engine->network->parts[index]->name; }
static int io_mode(void) { return OUTPUT_MODE; }
TABLE(ENGINE, [5] = create_context, [23] = io_mode, [30] = io_count, [31] = io_name);

/* A serialised engine is the address of its network. */

static void *serialised_data(Object *memory) { return &memory->network; }
static size_t serialised_size(void) { return sizeof(Object *); }
TABLE(SERIALISED, [2] = serialised_data, [3] = serialised_size);
static Object *deserialise(Object *runtime, Object **data) { return create(ENGINE, *data); }
TABLE(RUNTIME, [3] = deserialise);

TABLE(SETTINGS, [2 ... SLOTS - 1] = zero);
static Object *create_settings(void) { return create(SETTINGS, NULL); }
static Object *create_network(void) { return create(NETWORK, NULL); }
static Object *build(Object *builder, Object *network) { return create(SERIALISED, network); }
TABLE(BUILDER, [2 ... 3] = yes /* fast FP16, INT8 */, [7] = create_settings, [8] = create_network,
      [9] = create_settings /* a shape profile */, [14] = build);

static void *list_plugins(Object *registry, int32_t *count) { return *count = 0, NULL; }
TABLE(REGISTRY, [13] = list_plugins);

/* Entry points. TENSORRT_VERSION is defined by the build, from the allow list. */

int getInferLibVersion(void) { return TENSORRT_VERSION; }
Object *getPluginRegistry(void) { return create(REGISTRY, NULL); }
Object *createInferBuilder_INTERNAL(void) { return create(BUILDER, NULL); }
Object *createInferRuntime_INTERNAL(void) { return create(RUNTIME, NULL); }
Object *createNvOnnxParser_INTERNAL(Object *network) {
    if (!standin_find_groups) connect_python();
    return create(PARSER, network);
}
