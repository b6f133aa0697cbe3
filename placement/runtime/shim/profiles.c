/* Ends a session's profile. The caller holds the lock. */
#include "shim.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LARGEST_COPY = 256 << 20 };

static void copy_profile(const Capture *capture, const char *path) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  off_t size = lseek(file, 0, SEEK_END);
  void *data =
      size <= LARGEST_COPY ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
  close(file);
  if (data == MAP_FAILED) {
    note("own",
         "The program's own profile is empty or too large to take; placement import reads it.");
    return;
  }
  write_file(capture->folder, "profile.json", data, size, false);
  munmap(data, size);
}

/* ORT has just written the profile. The program's own stays where it is. */
void keep_profile(Capture *capture, const char *file) {
  if (capture->own_profile && file) copy_profile(capture, file);
  capture->profiling = false, capture->profiled_session = NULL, capture->changed = true;
}

void end_profile(Capture *capture) {
  void *allocator;
  char *file = NULL;
  if (!capture->profiled_session) return;
  if (succeeded(ORT(GetAllocatorWithDefaultOptions, &allocator)))
    succeeded(ORT(SessionEndProfiling, capture->profiled_session, allocator, &file));
  keep_profile(capture, file);
  if (file) succeeded(ORT(AllocatorFree, allocator, file));
}
