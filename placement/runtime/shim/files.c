/* Writes the capture. A write that fails costs only what it would have written. */
#include "shim.h"

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

FILE *begin_text(Text *text) {
  text->text = NULL;
  return text->stream = open_memstream(&text->text, &text->size);
}

char *end_text(Text *text) {
  fclose(text->stream);
  return text->text;
}

void print_string(FILE *json, const char *string) {
  fputc('"', json);
  for (const unsigned char *at = (const unsigned char *)string; at && *at; at++) {
    if (*at < ' ' || *at == '"' || *at == '\\') fprintf(json, "\\u%04x", *at);
    else fputc(*at, json);
  }
  fputc('"', json);
}

/* Not with %f, whose decimal point is the program's locale's. */
void print_us(FILE *json, int64_t ns) {
  fprintf(json, "%lld.%03d", (long long)(ns / 1000), (int)(ns % 1000));
}

/* No descriptor is kept, since a daemon closes those that it doesn't know. */
bool write_file(const char *folder, const char *name, const void *data, size_t size, bool append) {
  char path[PATH_MAX], draft[PATH_MAX + 32];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  snprintf(draft, sizeof draft, "%s.%d.draft", path, (int)getpid());
  int flags = O_WRONLY | O_CREAT | O_CLOEXEC | (append ? O_APPEND : O_TRUNC);
  int file = open(append ? path : draft, flags, 0600);
  if (file < 0) return false;
  for (ssize_t done; size && (done = write(file, data, size)) > 0; size -= done)
    data = (const char *)data + done;
  close(file);
  if (!append && (size || rename(draft, path))) return unlink(draft), false;
  return !size;
}

void save_text(Text *text, const char *folder, const char *name) {
  if (end_text(text)) write_file(folder, name, text->text, text->size, false);
  free(text->text);
}

void note(const char *name, const char *sentence) {
  char file[64];
  snprintf(file, sizeof file, "notes/native-%s.txt", name);
  write_file(run_folder, file, sentence, strlen(sentence), false);
}

int64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}
