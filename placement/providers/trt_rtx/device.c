/* One NVIDIA GPU in sysfs, as this process sees it.
 *
 * ONNX Runtime offers a plugin only the GPUs that it finds under /sys/class/drm or, failing that,
 * on the PCI bus. The first is hidden, and the second is a folder in the current one.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BUS "/sys/bus/pci/devices"
#define OUR_BUS "standin-pci"
#define OUR_GPU OUR_BUS "/0000:01:00.0"

static void put(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    if (file) fputs(text, file), fclose(file);
}

static const char *redirect(const char *path) {
    static __thread char moved[PATH_MAX];
    if (!path) return path;
    if (!strcmp(path, "/sys/class/drm")) return "standin-no-drm";
    if (strncmp(path, BUS, strlen(BUS))) return path;
    if (!syscall(SYS_mkdir, OUR_BUS, 0700)) {
        syscall(SYS_mkdir, OUR_GPU, 0700);
        put(OUR_GPU "/class", "0x030000\n"); /* a display controller */
        put(OUR_GPU "/vendor", "0x10de\n");
        put(OUR_GPU "/device", "0x2684\n");
    }
    snprintf(moved, sizeof moved, OUR_BUS "%s", path + strlen(BUS));
    return moved;
}

/* What std::filesystem and std::ifstream call. Before glibc 2.33, stat was __xstat. */

int stat(const char *path, void *status) { return syscall(SYS_stat, redirect(path), status); }
int __xstat(int version, const char *path, void *status) { return stat(path, status); }
int openat(int folder, const char *path, int flags, int mode) {
    return syscall(SYS_openat, folder, redirect(path), flags, mode);
}
void *opendir(const char *path) {
    void *(*real)(const char *) = dlsym(RTLD_NEXT, "opendir");
    return real(redirect(path));
}
FILE *fopen64(const char *path, const char *mode) { return fopen(redirect(path), mode); }
