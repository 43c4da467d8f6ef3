//! The system calls that are watched, and the seccomp filter that holds them for the listener.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{c_long, sock_filter};

use super::event::Use;

/// `AUDIT_ARCH_*`, where the table below is complete.
pub(super) const ARCH: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xc000_003e)
} else if cfg!(target_arch = "aarch64") {
    Some(0xc000_00b7)
} else {
    None
};

/// Calls from this number on belong to x86-64's second table, for the x32 ABI.
const X32_BIT: u32 = 0x4000_0000;

/// Which of a call's arguments name a path.
#[derive(Clone, Copy)]
pub(super) enum Arg {
    /// This one, from the working directory.
    Path(usize),
    /// This one is a directory's descriptor, and the next a path from there.
    At(usize),
}

/// What a call does.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    /// The same, whatever its flags.
    Plain(&'static [(Use, Arg)]),
    /// Opens, with the flags after the path.
    Open(Arg),
    /// Opens, with the flags in a structure after the path.
    OpenHow,
    /// Looks, with `AT_` flags in this argument.
    Stat(usize),
    /// Lists the descriptor in its first argument.
    List,
    Connect,
    /// Sets what happens when a child ends.
    OnChild,
    /// Gives files other names, or reaches them without one.
    Opaque,
}

use Arg::{At, Path};
use Shape::{Connect, Opaque, Open, OpenHow, Plain, Stat};
use Use::{Look, Make, Move, Read, Remove, Start, Write};

const CALLS: &[(c_long, Shape)] = &[
    (libc::SYS_openat, Open(At(0))),
    (libc::SYS_newfstatat, Stat(3)),
    (libc::SYS_statx, Stat(2)),
    (libc::SYS_openat2, OpenHow),
    (libc::SYS_getdents64, Shape::List),
    (libc::SYS_faccessat, Plain(&[(Look, At(0))])),
    (libc::SYS_faccessat2, Plain(&[(Look, At(0))])),
    (libc::SYS_readlinkat, Plain(&[(Use::LookAtLink, At(0))])),
    (libc::SYS_chdir, Plain(&[(Look, Path(0))])),
    (libc::SYS_execve, Plain(&[(Start, Path(0))])),
    (libc::SYS_execveat, Plain(&[(Start, At(0))])),
    (libc::SYS_mkdirat, Plain(&[(Make, At(0))])),
    (libc::SYS_mknodat, Plain(&[(Make, At(0))])),
    (libc::SYS_symlinkat, Plain(&[(Make, At(1))])),
    (libc::SYS_linkat, Plain(&[(Move, At(0)), (Make, At(2))])),
    (libc::SYS_unlinkat, Plain(&[(Remove, At(0))])),
    (RENAMEAT, Plain(&[(Move, At(0)), (Move, At(2))])),
    (libc::SYS_renameat2, Plain(&[(Move, At(0)), (Move, At(2))])),
    (
        libc::SYS_truncate,
        Plain(&[(Read, Path(0)), (Write, Path(0))]),
    ),
    (libc::SYS_fchmodat, Plain(&[(Write, At(0))])),
    (libc::SYS_connect, Connect),
    (libc::SYS_io_uring_setup, Opaque),
    (libc::SYS_open_by_handle_at, Opaque),
    (libc::SYS_chroot, Opaque),
    (libc::SYS_pivot_root, Opaque),
    (libc::SYS_mount, Opaque),
    (libc::SYS_move_mount, Opaque),
    (libc::SYS_setns, Opaque),
];

/// Not every C library names it on Arm.
const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") {
    264
} else {
    38
};

#[cfg(target_arch = "x86_64")]
const OLD_CALLS: &[(c_long, Shape)] = &[
    (libc::SYS_open, Open(Path(0))),
    (libc::SYS_creat, Plain(&[(Write, Path(0))])),
    (libc::SYS_stat, Plain(&[(Look, Path(0))])),
    (libc::SYS_lstat, Plain(&[(Use::LookAtLink, Path(0))])),
    (libc::SYS_access, Plain(&[(Look, Path(0))])),
    (libc::SYS_readlink, Plain(&[(Use::LookAtLink, Path(0))])),
    (libc::SYS_getdents, Shape::List),
    (libc::SYS_mkdir, Plain(&[(Make, Path(0))])),
    (libc::SYS_mknod, Plain(&[(Make, Path(0))])),
    (libc::SYS_symlink, Plain(&[(Make, Path(1))])),
    (libc::SYS_link, Plain(&[(Move, Path(0)), (Make, Path(1))])),
    (libc::SYS_unlink, Plain(&[(Remove, Path(0))])),
    (libc::SYS_rmdir, Plain(&[(Remove, Path(0))])),
    (libc::SYS_rename, Plain(&[(Move, Path(0)), (Move, Path(1))])),
    (libc::SYS_chmod, Plain(&[(Write, Path(0))])),
];

#[cfg(not(target_arch = "x86_64"))]
const OLD_CALLS: &[(c_long, Shape)] = &[];

pub(super) fn shape(arch: u32, number: c_long) -> Shape {
    if Some(arch) == ARCH && number == libc::SYS_rt_sigaction {
        return Shape::OnChild;
    }
    let known = CALLS.iter().chain(OLD_CALLS).find(|it| it.0 == number);
    let known = known.filter(|_| Some(arch) == ARCH);
    known.map_or(Opaque, |(_, shape)| *shape)
}

/// Holds the calls of the table, `rt_sigaction` for `SIGCHLD`, and all calls of another architecture.
/// seccompiler has no action for a listener.
pub(super) fn program() -> Vec<sock_filter> {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, k: u32, jt: usize, jf: usize| sock_filter {
        code: code as u16,
        jt: jt as u8,
        jf: jf as u8,
        k,
    };
    let load = |offset| step(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
    let count = CALLS.len() + OLD_CALLS.len();
    let mut program = vec![
        load(4),
        step(BPF_JMP | BPF_JEQ, ARCH.unwrap_or(0), 0, count + 6),
        load(0),
        step(BPF_JMP | BPF_JGE, X32_BIT, count + 4, 0),
    ];
    for (index, (number, _)) in CALLS.iter().chain(OLD_CALLS).enumerate() {
        program.push(step(
            BPF_JMP | BPF_JEQ,
            *number as u32,
            count - index + 3,
            0,
        ));
    }
    program.extend([
        step(BPF_JMP | BPF_JEQ, libc::SYS_rt_sigaction as u32, 0, 2),
        load(16),
        step(BPF_JMP | BPF_JEQ, libc::SIGCHLD as u32, 1, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
        step(BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0, 0),
    ]);
    program
}

/// Binds the calling thread and all that it starts, and gives the listener's descriptor.
#[allow(unsafe_code, reason = "no library wraps a filter with a listener")]
pub(super) fn install(program: &[sock_filter]) -> io::Result<OwnedFd> {
    let program = libc::sock_fprog {
        len: program.len() as u16,
        filter: program.as_ptr().cast_mut(),
    };
    let attempt = |flags: libc::c_ulong| {
        // Without the second flag, older kernels also slow the program down against Spectre.
        let flags =
            flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        let mode = libc::SECCOMP_SET_MODE_FILTER;
        // SAFETY: the kernel only reads the program, which outlives the call.
        match unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) } {
            // SAFETY: the call has just made this descriptor.
            fd @ 0.. => Ok(unsafe { OwnedFd::from_raw_fd(fd as i32) }),
            _ => Err(io::Error::last_os_error()),
        }
    };
    // From Linux 5.19, a signal need not interrupt a call that is being looked at.
    let install = || attempt(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| attempt(0));
    install().or_else(|error| {
        if error.kind() != io::ErrorKind::PermissionDenied {
            return Err(error);
        }
        rustix::thread::set_no_new_privs(true)?;
        install()
    })
}
