/* Takes ORT's verbose log while a session is created, and passes on what the program asked for.
 *
 * There are two loggers: each session's, and the environment's, which some providers use. */
#include "shim.h"

#include <time.h>

enum { VERBOSE = 0, WARNING = 2, FATAL = 4 };

__thread int run_log_severity = -1;
static __thread Capture *creating;
/* A provider that doesn't load says so before there is a session. */
static __thread char earlier[4096];
static pthread_mutex_t env_lock = PTHREAD_MUTEX_INITIALIZER;
static LogSink env_log;
static int env_users, creations;

static void handle(Capture *capture, LogSink sink, int severity, const char *category,
                   const char *logger, const char *location, const char *message) {
  bool wanted = severity >= sink.severity, early = !capture && severity >= WARNING;
  if (wanted && sink.function)
    sink.function(sink.param, severity, category, logger, location, message);
  bool printed = wanted && !sink.function;
  bool is_young = capture && capture->count + capture->failed < FIRST_CALLS;
  bool kept = capture && (capture == creating || (is_young && severity >= WARNING));
  if (!printed && !kept && !early) return;

  struct timespec now;
  struct tm parts;
  char date[32], *line;
  clock_gettime(CLOCK_REALTIME, &now);
  strftime(date, sizeof date, "%Y-%m-%d %H:%M:%S", localtime_r(&now.tv_sec, &parts));
  int size =
      asprintf(&line, "%s.%09ld [%c:%s:%s, %s] %s\n", date, now.tv_nsec,
               "VIWEF"[severity > FATAL ? FATAL : severity], category, logger, location, message);
  if (size < 0) return;
  if (printed) fputs(line, stderr);
  if (kept) write_file(capture->folder, "ort.log", line, size, true);
  if (early && strlen(earlier) + size < sizeof earlier) strcat(earlier, line);
  free(line);
}

static void log_for_env(void *param, int severity, const char *category, const char *logger,
                        const char *location, const char *message) {
  (void)param;
  handle(creating, env_log, severity, category, logger, location, message);
}

static void log_for_session(void *param, int severity, const char *category, const char *logger,
                            const char *location, const char *message) {
  Capture *capture = param;
  LogSink sink = capture->log;
  /* Such as that a model which did not load has none. The program asked for no profile. */
  if (!capture->own_profile && strstr(location, "EndProfiling")) return;
  if (run_log_severity >= 0) sink.severity = run_log_severity;
  handle(capture, sink, severity, category, logger, location, message);
}

bool begin_log(Capture *capture, void *env, void *options, LogSink own) {
  /* Without the environment's settings, the program's messages could not be passed on. */
  if (!env_users) return false;
  capture->log = own.function ? own : env_log;
  capture->log.severity = own.severity >= 0 ? own.severity : env_log.severity;
  if (!succeeded(ORT(SetUserLoggingFunction, options, log_for_session, capture))) return false;
  succeeded(ORT(SetSessionLogSeverityLevel, options, VERBOSE));
  write_file(capture->folder, "ort.log", earlier, strlen(earlier), true);
  earlier[0] = 0;
  creating = capture;
  pthread_mutex_lock(&env_lock);
  if (!creations++) succeeded(ORT(UpdateEnvWithCustomLogLevel, env, VERBOSE));
  pthread_mutex_unlock(&env_lock);
  return true;
}

void end_log(void *env) {
  creating = NULL;
  pthread_mutex_lock(&env_lock);
  if (!--creations) succeeded(ORT(UpdateEnvWithCustomLogLevel, env, env_log.severity));
  pthread_mutex_unlock(&env_lock);
}

/* ORT has one environment, and the first call's settings hold until its last user lets go. */
static Status create(LogSink sink, const char *name, const void *pools, bool with_pools,
                     void **env) {
  pthread_mutex_lock(&env_lock);
  if (!env_users++) env_log = sink;
  pthread_mutex_unlock(&env_lock);
  Status status = with_pools
                      ? ORT(CreateEnvWithCustomLoggerAndGlobalThreadPools, log_for_env, NULL,
                            sink.severity, name, pools, env)
                      : ORT(CreateEnvWithCustomLogger, log_for_env, NULL, sink.severity, name, env);
  pthread_mutex_lock(&env_lock);
  if (status) env_users--;
  pthread_mutex_unlock(&env_lock);
  return status;
}

static Status create_plain(int severity, const char *name, void **env) {
  return create((LogSink){NULL, NULL, severity}, name, NULL, false, env);
}

static Status create_with_logger(LogFunction function, void *param, int severity, const char *name,
                                 void **env) {
  return create((LogSink){function, param, severity}, name, NULL, false, env);
}

static Status create_with_pools(int severity, const char *name, const void *pools, void **env) {
  return create((LogSink){NULL, NULL, severity}, name, pools, true, env);
}

static Status create_with_both(LogFunction function, void *param, int severity, const char *name,
                               const void *pools, void **env) {
  return create((LogSink){function, param, severity}, name, pools, true, env);
}

static Status update_severity(void *env, int severity) {
  pthread_mutex_lock(&env_lock);
  env_log.severity = severity;
  Status status = creations ? NULL : ORT(UpdateEnvWithCustomLogLevel, env, severity);
  pthread_mutex_unlock(&env_lock);
  return status;
}

static void release_env(void *env) {
  pthread_mutex_lock(&env_lock);
  if (env && env_users) env_users--;
  bool was_last = env && !env_users;
  pthread_mutex_unlock(&env_lock);
  /* A session that outlives its environment can't be asked for its profile any more. */
  if (was_last) finish_captures();
  ORT(ReleaseEnv, env);
}

void hook_logging(void) {
  hook(CreateEnv, create_plain);
  hook(CreateEnvWithCustomLogger, create_with_logger);
  hook(CreateEnvWithGlobalThreadPools, create_with_pools);
  hook(CreateEnvWithCustomLoggerAndGlobalThreadPools, create_with_both);
  hook(UpdateEnvWithCustomLogLevel, update_severity);
  hook(ReleaseEnv, release_env);
}
