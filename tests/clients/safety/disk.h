// Stands in for the C library's file calls, so that a client can give the tracer a bad disk.
// With NETWORK in the environment, every file system is NFS.
#pragma once

#include <linux/magic.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

static atomic_bool disk_hangs, disk_is_full;
static atomic_int syncing_thread;

static void wait_for_disk(void) {
    while (disk_hangs)
        usleep(1000);
}

ssize_t pwrite64(int file, const void *bytes, size_t size, off64_t offset) {
    wait_for_disk();
    return syscall(SYS_pwrite64, file, bytes, size, offset);
}

int fstatfs(int file, struct statfs *facts) {
    wait_for_disk();
    int result = syscall(SYS_fstatfs, file, facts);
    facts->f_type = getenv("NETWORK") ? NFS_SUPER_MAGIC : EXT4_SUPER_MAGIC;
    if (disk_is_full)
        facts->f_bavail = 1;
    return result;
}

int fdatasync(int file) {
    syncing_thread = syscall(SYS_gettid);
    return syscall(SYS_fdatasync, file);
}
