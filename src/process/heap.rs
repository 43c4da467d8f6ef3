//! Has glibc give freed memory back. Left alone, it keeps what the largest request once needed.
#![allow(unsafe_code, reason = "the allocator has only a C interface")]

/// Sets the allocator up for a process that lives long. `threads` work at once.
pub fn tune(threads: usize) {
    // Fixed thresholds, because glibc raises its own to the largest block that was ever freed.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (setting, value) in [
        (libc::M_MMAP_THRESHOLD, 1 << 20),
        (libc::M_TRIM_THRESHOLD, 1 << 20),
        (libc::M_ARENA_MAX, threads.clamp(2, 8) as libc::c_int),
    ] {
        // SAFETY: it takes two numbers, and locks what it changes.
        unsafe { libc::mallopt(setting, value) };
    }
    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    let _ = threads;
}

/// Gives back the free pages between blocks that are still in use. Blocks.
pub fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it touches only free memory, under the allocator's locks.
    unsafe {
        libc::malloc_trim(0);
    }
}
