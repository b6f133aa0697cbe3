/* Creates each session with the profile and the log switched on, and keeps track of it. */
#include "shim.h"

#include <dlfcn.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

enum { MOST_OF_A_MODEL = 16, MOST_CAPTURES = 256 };
/* A server that is killed writes no profile, so one that has gone quiet is written at once. */
static const int64_t QUIET_NS = 2000000000;

typedef struct Open {
  struct Open *next;
  const void *session;
  Capture *capture;
} Open;

typedef struct {
  void *env;
  const char *path; /* or else data */
  const void *data;
  size_t size;
  const void *options;
  void *weights; /* a container of prepacked weights, if any */
  void *caller;
} Request;

static Capture *captures;
static Open *open_sessions;
static bool has_timer, lost_by_fork;

static Open **place_of(const void *session) {
  Open **place = &open_sessions;
  while (*place && (*place)->session != session) place = &(*place)->next;
  return place;
}

/* The caller holds the lock. */
Capture *capture_of(const void *session) {
  Open *found = *place_of(session);
  if (!found && lost_by_fork) {
    note("fork", "A forked process used a session of its parent, and those calls are not counted.");
    lost_by_fork = false;
  }
  return found ? found->capture : NULL;
}

void finish_captures(void) {
  /* exit() may come from a signal handler that interrupted the lock's holder. */
  struct timespec limit = {time(NULL) + 5, 0};
  if (pthread_mutex_timedlock(&lock, &limit)) return;
  for (Capture *each = captures; each; each = each->next) {
    if (!each->in_flight) end_profile(each);
    if (each->open_sessions) save_calls(each, true);
  }
  pthread_mutex_unlock(&lock);
}

static void *save_regularly(void *unused) {
  for (;; usleep(500000)) {
    pthread_mutex_lock(&lock);
    for (Capture *each = captures; each; each = each->next) {
      bool quiet = each->count > 1 && !each->in_flight && now_ns() - each->last_ns > QUIET_NS;
      if (quiet && !each->own_profile) end_profile(each);
      if (each->changed) save_calls(each, false);
    }
    pthread_mutex_unlock(&lock);
  }
  return unused;
}

static void start_timer(void) {
  sigset_t all, before; /* the program's signals must not be delivered to it */
  pthread_t thread;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  has_timer = !pthread_create(&thread, NULL, save_regularly, NULL) && !pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  atexit(finish_captures);
}

static void before_fork(void) { pthread_mutex_lock(&lock); }
static void in_parent(void) { pthread_mutex_unlock(&lock); }
static void in_child(void) {
  lost_by_fork = open_sessions;
  captures = NULL, open_sessions = NULL, has_timer = false;
  pthread_mutex_unlock(&lock);
}

/* A file's full path, or a digest of the bytes. */
static char *model_key(const Request *request) {
  char *key = NULL;
  if (request->path) {
    /* Links stay, since external data is looked for beside the link. */
    char *folder = *request->path == '/' ? NULL : getcwd(NULL, 0);
    int size = asprintf(&key, "%s%s%s", folder ? folder : "", folder ? "/" : "", request->path);
    free(folder);
    return size < 0 ? NULL : key;
  }
  uint64_t digest = request->size;
  for (size_t at = 0; at < request->size; at += 8) {
    uint64_t word = 0;
    memcpy(&word, (const char *)request->data + at,
           request->size - at < 8 ? request->size - at : 8);
    digest = (digest ^ word ^ digest >> 29) * 0x9e3779b97f4a7c15;
  }
  return asprintf(&key, "%016llx", (unsigned long long)digest) < 0 ? NULL : key;
}

static Capture *capture_for(const Request *request, const char *key) {
  int all = 0, same = 0;
  char *copy = NULL, *folder;
  for (Capture *each = captures; each; each = each->next, all++) {
    if (strcmp(each->model, key)) continue;
    if (each->shared) return each->sessions++, each;
    same++, copy = each->model_copy;
  }
  if (all >= MOST_CAPTURES) {
    note("many", "A process made too many sessions for all of them to be watched.");
    return NULL;
  }
  if (asprintf(&folder, "%s/sessions/%d-XXXXXX", run_folder, (int)getpid()) < 0) return NULL;
  Capture *capture = mkdtemp(folder) ? calloc(1, sizeof *capture) : NULL;
  if (!capture || !(capture->model = strdup(key))) return free(folder), free(capture), NULL;
  if (!request->path && !copy &&
      write_file(folder, "model.onnx", request->data, request->size, false))
    if (asprintf(&copy, "%s/model.onnx", folder + strlen(run_folder) + 1) < 0) copy = NULL;
  capture->folder = folder, capture->model_copy = copy;
  capture->sessions = 1, capture->shared = same >= MOST_OF_A_MODEL;
  capture->next = captures;
  return captures = capture;
}

static void print_built_in_providers(FILE *json) {
  char **names;
  int count;
  if (!succeeded(ORT(GetAvailableProviders, &names, &count))) return;
  fputs(",\"built_in_providers\":[", json);
  for (int at = 0; at < count; at++) fputs(at ? "," : "", json), print_string(json, names[at]);
  fputc(']', json);
  succeeded(ORT(ReleaseAvailableProviders, names, count));
}

/* session.json, without its closing brace. */
static char *describe(const Capture *capture, const Request *request, Settings settings) {
  static const char *const levels[] = {"disable", "basic", "extended", "all"};
  struct timespec now;
  Dl_info caller;
  Text text;
  FILE *json = begin_text(&text);
  if (!json) return NULL;
  clock_gettime(CLOCK_REALTIME, &now);
  fprintf(json, "{\"host\":\"native\",\"pid\":%d,\"started_ns\":%lld%09ld,\"ort_version\":\"%s\"",
          (int)getpid(), (long long)now.tv_sec, now.tv_nsec, ort_version);
  if (request->path || capture->model_copy) {
    fputs(request->path ? ",\"model_path\":" : ",\"model_copy\":", json);
    print_string(json, request->path ? capture->model : capture->model_copy);
  }
  if (dladdr(request->caller, &caller)) {
    fputs(",\"stack\":[{\"file\":", json);
    print_string(json, caller.dli_fname);
    fprintf(json, ",\"line\":0,\"code\":\"+0x%tx\"}]",
            (char *)request->caller - (char *)caller.dli_fbase);
  }
  print_built_in_providers(json);
  fprintf(json, ",\"opt_level\":\"%s\",\"session_options\":{%s},\"custom_ops\":[%s]",
          levels[settings.opt_level < 3 ? settings.opt_level : 3],
          settings.entries ? settings.entries + 1 : "",
          settings.libraries ? settings.libraries + 1 : "");
  return end_text(&text);
}

static void save_session(const Capture *capture, const char *opening, int64_t ns, Status status) {
  Text text;
  FILE *json = opening ? begin_text(&text) : NULL;
  if (!json) return;
  fputs(opening, json);
  if (ns) fputs(",\"created_us\":", json), print_us(json, ns);
  if (status) fputs(",\"error\":", json), print_string(json, ORT(GetErrorMessage, status));
  fputc('}', json);
  save_text(&text, capture->folder, "session.json");
}

static Status create_as(const Request *r, const void *options, void **session) {
  if (r->path && r->weights)
    return ORT(CreateSessionWithPrepackedWeightsContainer, r->env, r->path, options, r->weights,
               session);
  if (r->weights)
    return ORT(CreateSessionFromArrayWithPrepackedWeightsContainer, r->env, r->data, r->size,
               options, r->weights, session);
  return r->path ? ORT(CreateSession, r->env, r->path, options, session)
                 : ORT(CreateSessionFromArray, r->env, r->data, r->size, options, session);
}

/* On a copy of the options, since the program may use its own again. */
static Status create_observed(Capture *capture, const Request *request, Settings settings,
                              void **session) {
  void *options;
  char prefix[PATH_MAX];
  if (!succeeded(request->options ? ORT(CloneSessionOptions, request->options, &options)
                                  : ORT(CreateSessionOptions, &options)))
    return create_as(request, request->options, session);
  snprintf(prefix, sizeof prefix, "%s/profile", capture->folder);
  capture->own_profile = settings.profiles;
  capture->profiling = settings.profiles || succeeded(ORT(EnableProfiling, options, prefix));
  bool logged = begin_log(capture, request->env, options, settings.log);
  if (!logged) note("log", "ONNX Runtime's log could not be taken, so fallbacks have no reasons.");
  Status status = create_as(request, options, session);
  if (logged) end_log(request->env);
  ORT(ReleaseSessionOptions, options);
  return status;
}

static Status create(Request request, void **session) {
  char *key = request.path || request.data ? model_key(&request) : NULL;
  pthread_mutex_lock(&lock);
  Settings settings = settings_of(request.options);
  Capture *capture = key ? capture_for(&request, key) : NULL;
  bool is_first = capture && capture->sessions == 1;
  pthread_mutex_unlock(&lock);
  free(key);
  if (!capture) return create_as(&request, request.options, session);

  char *opening = is_first ? describe(capture, &request, settings) : NULL;
  save_session(capture, opening, 0, NULL);
  int64_t started = now_ns();
  Status status = capture->shared ? create_as(&request, request.options, session)
                                  : create_observed(capture, &request, settings, session);
  save_session(capture, opening, now_ns() - started, status);
  free(opening);

  Open *entry = status ? NULL : malloc(sizeof *entry);
  pthread_mutex_lock(&lock);
  if (entry) {
    *entry = (Open){open_sessions, *session, capture};
    open_sessions = entry, capture->open_sessions++, capture->changed = true;
    if (capture->profiling) capture->profiled_session = *session;
    if (!has_timer) start_timer();
  }
  pthread_mutex_unlock(&lock);
  return status;
}

#define CALLER __builtin_return_address(0)

static Status from_path(void *env, const char *path, const void *options, void **session) {
  return create((Request){env, path, NULL, 0, options, NULL, CALLER}, session);
}

static Status from_bytes(void *env, const void *data, size_t size, const void *options,
                         void **session) {
  return create((Request){env, NULL, data, size, options, NULL, CALLER}, session);
}

static Status from_path_sharing(void *env, const char *path, const void *options, void *weights,
                                void **session) {
  return create((Request){env, path, NULL, 0, options, weights, CALLER}, session);
}

static Status from_bytes_sharing(void *env, const void *data, size_t size, const void *options,
                                 void *weights, void **session) {
  return create((Request){env, NULL, data, size, options, weights, CALLER}, session);
}

static void release(void *session) {
  pthread_mutex_lock(&lock);
  Open **place = place_of(session), *entry = *place;
  if (entry) {
    Capture *capture = entry->capture;
    *place = entry->next;
    end_profile(capture);
    capture->open_sessions--;
    save_calls(capture, !capture->open_sessions);
    free(entry);
  }
  pthread_mutex_unlock(&lock);
  ORT(ReleaseSession, session);
}

/* If the profile is ours, it ends first, and the program gets ORT's answer for having none. */
static Status end_profiling(void *session, void *allocator, char **file) {
  pthread_mutex_lock(&lock);
  Capture *capture = capture_of(session);
  if (capture && !capture->own_profile) end_profile(capture);
  Status status = ORT(SessionEndProfiling, session, allocator, file);
  if (capture && capture->profiling && !status) keep_profile(capture, *file);
  pthread_mutex_unlock(&lock);
  return status;
}

void hook_sessions(void) {
  pthread_atfork(before_fork, in_parent, in_child);
  hook(CreateSession, from_path);
  hook(CreateSessionFromArray, from_bytes);
  hook(CreateSessionWithPrepackedWeightsContainer, from_path_sharing);
  hook(CreateSessionFromArrayWithPrepackedWeightsContainer, from_bytes_sharing);
  hook(ReleaseSession, release);
  hook(SessionEndProfiling, end_profiling);
}
