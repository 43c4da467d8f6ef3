//! Receives a program's calls from the kernel, tells the watch, and lets them go on.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use libc::{seccomp_notif, seccomp_notif_resp};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use tokio::io::Interest;

use super::event::{Peer, Use};
use super::filter::{self, Arg, Shape};
use super::moves::Mover;
use super::state::Watch;
use super::trace::Unfit;

/// The first Linux whose listener both lets calls go on and says when the last caller has ended.
const OLDEST_KERNEL: [u32; 2] = [5, 8];

/// `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`: the caller and the listener hand one CPU back and forth.
const SYNC_WAKE_UP: usize = 1;

/// Set once the system has refused us a child's memory, as Yama or a security module may.
static MEMORY_IS_CLOSED: AtomicBool = AtomicBool::new(false);

/// Whether it is worth trying. Each program still finds out for itself.
pub(in crate::process) fn is_possible() -> bool {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let parts = release.split(|c: char| !c.is_ascii_digit()).take(2);
    let version: Vec<u32> = parts.filter_map(|part| part.parse().ok()).collect();
    // Another PID namespace's `/proc` would show strangers under our children's numbers.
    let us = PathBuf::from(std::process::id().to_string());
    filter::ARCH.is_some()
        && !MEMORY_IS_CLOSED.load(Ordering::Relaxed)
        && version[..] >= OLDEST_KERNEL[..]
        && Path::new("/proc/self").read_link().is_ok_and(|it| it == us)
}

/// Makes `command` send one byte of white space on the supervisor's line before it starts, and with
/// that its listener, if the kernel gives one. The caller must have only one thread when it spawns it.
#[allow(unsafe_code, reason = "the filter is installed between fork and exec")]
pub(in crate::process) fn offer(command: &mut std::process::Command) -> io::Result<()> {
    let line = io::stdin().as_fd().try_clone_to_owned()?;
    let program = filter::program();
    let install = move || {
        let listener = filter::install(&program).ok();
        let descriptors: Vec<_> = listener.iter().map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(&descriptors));
        }
        let byte = [IoSlice::new(b" ")];
        sendmsg(&line, &byte, &mut control, SendFlags::NOSIGNAL)?;
        Ok(())
    };
    // SAFETY: with no other thread, no lock is held at the fork, so the child may run any code.
    unsafe { command.pre_exec(install) };
    Ok(())
}

/// Takes what [`offer`] sends, and serves the listener until its last caller has ended. Gives the
/// byte, which is the report's first if the supervisor did not get that far.
pub(in crate::process) async fn accept(
    line: &tokio::net::UnixStream,
    watch: &Watch,
    writable: Vec<PathBuf>,
) -> io::Result<Vec<u8>> {
    let receive = || {
        let mut byte = [0];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let buffers = &mut [IoSliceMut::new(&mut byte)];
        let count = recvmsg(line, buffers, &mut control, RecvFlags::CMSG_CLOEXEC)?.bytes;
        let listener = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        Ok((byte[..count].to_vec(), listener))
    };
    let received = line.async_io(Interest::READABLE, receive).await;
    let (byte, listener) = received.unwrap_or_default();
    let watch = watch.clone();
    match listener {
        Some(listener) => {
            let thread = std::thread::Builder::new().name("watch".into());
            thread.spawn(move || Listener(listener).serve(&watch, Mover::new(writable)))?;
        }
        None => watch.lose(Unfit::Unwatched),
    }
    Ok(byte)
}

struct Listener(OwnedFd);

#[allow(unsafe_code, reason = "no library wraps the listener's requests")]
impl Listener {
    fn serve(&self, watch: &Watch, mut mover: Mover) {
        // SAFETY: this request takes a number. Linux before 6.6 refuses it, and is only slower.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP as *mut ()) };
        // The first call starts the program itself, from memory that is closed to us.
        let (mut has_started, mut was_probed) = (false, false);
        while let Some(call) = self.next() {
            if has_started && !std::mem::replace(&mut was_probed, true) {
                let memory = File::open(format!("/proc/{}/mem", call.pid));
                if memory.is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
                    && self.still_waits(call.id)
                {
                    MEMORY_IS_CLOSED.store(true, Ordering::Relaxed);
                    watch.lose(Unfit::Unwatched);
                }
            }
            if has_started && !tell(&call, watch).unwrap_or(false) && self.still_waits(call.id) {
                watch.lose(Unfit::Lost("makes a system call that cannot be followed"));
            }
            let paths = renamed(&call).filter(|_| self.still_waits(call.id));
            has_started |= self.resume(call.id, mover.answer(call.pid, paths));
        }
    }

    /// `None` once no caller is left.
    fn next(&self) -> Option<seccomp_notif> {
        loop {
            let mut poll = libc::pollfd {
                fd: self.0.as_raw_fd(),
                events: libc::POLLIN,
                revents: 0,
            };
            // SAFETY: it is given one descriptor's entry, and told so.
            if unsafe { libc::poll(&raw mut poll, 1, -1) } < 1 {
                continue;
            }
            if poll.revents & libc::POLLIN == 0 {
                if poll.revents & (libc::POLLHUP | libc::POLLNVAL) != 0 {
                    return None;
                }
                continue;
            }
            // SAFETY: it holds only numbers, and the kernel wants them zero.
            let mut call: seccomp_notif = unsafe { std::mem::zeroed() };
            // SAFETY: this request fills such a structure.
            if unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) } {
                return Some(call);
            }
            // Else its caller was interrupted. With any other fault, closing makes the calls fail.
            let errno = io::Error::last_os_error().raw_os_error();
            if !matches!(errno, Some(libc::ENOENT | libc::EINTR)) {
                return None;
            }
        }
    }

    fn still_waits(&self, mut id: u64) -> bool {
        // SAFETY: this request reads such a number.
        let waits = unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw mut id) };
        waits || io::Error::last_os_error().raw_os_error() != Some(libc::ENOENT)
    }

    /// With an `outcome`, the call returns that and is not made.
    fn resume(&self, id: u64, outcome: Option<rustix::io::Result<()>>) -> bool {
        let mut answer = seccomp_notif_resp {
            id,
            val: 0,
            error: outcome
                .and_then(Result::err)
                .map_or(0, |errno| -errno.raw_os_error()),
            flags: outcome.map_or(libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32, |_| 0),
        };
        loop {
            // SAFETY: this request reads such a structure.
            let sent = unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut answer) };
            if sent || io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
                return sent;
            }
        }
    }

    /// # Safety
    ///
    /// `argument` must be what `request` takes.
    unsafe fn request<T>(&self, request: libc::Ioctl, argument: *mut T) -> bool {
        // SAFETY: the caller's promise.
        unsafe { libc::ioctl(self.0.as_raw_fd(), request, argument) == 0 }
    }
}

/// Whether the call could be followed.
fn tell(call: &seccomp_notif, watch: &Watch) -> io::Result<bool> {
    let (thread, args) = (Thread(call.pid), call.data.args);
    let see = |how, arg| -> io::Result<()> {
        let path = thread.path(&args, arg, how)?;
        path.inspect(|path| watch.see(how, path, Some(call.pid)));
        Ok(())
    };
    let open = |arg, flags: i32| {
        let (mode, has) = (flags & libc::O_ACCMODE, |flag| flags & flag == flag);
        let Some(path) = thread.path(&args, arg, Use::Read)? else {
            return Ok(());
        };
        if has(libc::O_PATH) || has(libc::O_DIRECTORY) {
            watch.see(Use::Look, &path, Some(call.pid));
            return Ok(());
        }
        let is_fresh = has(libc::O_TRUNC) || has(libc::O_CREAT | libc::O_EXCL);
        if mode != libc::O_WRONLY && !is_fresh {
            watch.see(Use::Read, &path, Some(call.pid));
        }
        if mode != libc::O_RDONLY || is_fresh || has(libc::O_CREAT) {
            watch.see(Use::Write, &path, Some(call.pid));
        }
        io::Result::Ok(())
    };
    match filter::shape(call.data.arch, call.data.nr.into()) {
        Shape::Plain(uses) => uses.iter().try_for_each(|(how, arg)| see(*how, *arg))?,
        Shape::Open(arg @ Arg::Path(at)) => open(arg, args[at + 1] as i32)?,
        Shape::Open(arg @ Arg::At(at)) => open(arg, args[at + 2] as i32)?,
        Shape::OpenHow => {
            let how = thread.bytes(args[2], 24)?;
            let (words, _) = how.as_chunks::<8>();
            let &[flags, _, resolve] = words else {
                return Ok(false);
            };
            if u64::from_ne_bytes(resolve) & libc::RESOLVE_IN_ROOT != 0 {
                return Ok(false);
            }
            open(Arg::At(0), u64::from_ne_bytes(flags) as i32)?;
        }
        Shape::Stat(at) if args[at] as i32 & libc::AT_SYMLINK_NOFOLLOW != 0 => {
            see(Use::LookAtLink, Arg::At(0))?;
        }
        Shape::Stat(_) => see(Use::Look, Arg::At(0))?,
        Shape::List => {
            let dir = thread.directory(args[0] as i32)?;
            dir.inspect(|dir| watch.see(Use::List, dir, Some(call.pid)));
        }
        Shape::Connect => {
            let address = thread.bytes(args[1], (args[2] as u32).min(128) as usize)?;
            peer(&address).into_iter().for_each(|it| watch.connect(it));
        }
        Shape::OnChild => thread.restart_after(args[1]).inspect_err(|error| {
            if error.kind() == io::ErrorKind::PermissionDenied {
                watch.hinder();
            }
        })?,
        Shape::Opaque => return Ok(false),
    }
    Ok(true)
}

/// The two paths of a plain rename.
fn renamed(call: &seccomp_notif) -> Option<[PathBuf; 2]> {
    let (number, args) = (libc::c_long::from(call.data.nr), call.data.args);
    let Shape::Plain(&[(Use::Move, from), (Use::Move, to)]) = filter::shape(call.data.arch, number)
    else {
        return None;
    };
    let path = |arg| Thread(call.pid).path(&args, arg, Use::Move).ok()?;
    let has_flags = number == libc::SYS_renameat2 && args[4] as u32 != 0;
    Some([path(from)?, path(to)?]).filter(|_| !has_flags)
}

/// `None` for what connects to nobody.
fn peer(address: &[u8]) -> Option<Peer> {
    let (family, rest) = address.split_first_chunk::<2>()?;
    let at = |ip: IpAddr| {
        let port = u16::from_be_bytes(*rest.first_chunk::<2>()?);
        Some(Peer::Address(SocketAddr::new(ip.to_canonical(), port)))
    };
    match u16::from_ne_bytes(*family).into() {
        libc::AF_UNSPEC => None,
        libc::AF_INET => at((*rest.get(2..)?.first_chunk::<4>()?).into()),
        libc::AF_INET6 => at((*rest.get(6..)?.first_chunk::<16>()?).into()),
        libc::AF_UNIX if rest.first() != Some(&0) => {
            let path = rest.split(|byte| *byte == 0).next()?;
            Some(Peer::Socket(OsStr::from_bytes(path).into()))
        }
        _ => Some(Peer::Socket("a socket without a path".into())),
    }
}

/// A thread that waits in a call. `process_vm_readv` is refused in a restricted pod; `/proc` is not.
struct Thread(u32);

impl Thread {
    /// Fewer than `count` where its memory ends.
    fn bytes(&self, address: u64, count: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        let count = File::open(format!("/proc/{}/mem", self.0))?.read_at(&mut bytes, address)?;
        bytes.truncate(count);
        Ok(bytes)
    }

    /// Adds `SA_RESTART` to the signal action at `address`. Any signal makes a held call fail with
    /// `EINTR` otherwise, which a shell whose child has just ended takes for "no such file".
    fn restart_after(&self, address: u64) -> io::Result<()> {
        if address == 0 {
            return Ok(());
        }
        let action = self.bytes(address, 16)?;
        let &[handler, flags] = action.as_chunks::<8>().0 else {
            return Ok(());
        };
        let (flags, restart) = (u64::from_ne_bytes(flags), libc::SA_RESTART as u64);
        if u64::from_ne_bytes(handler) <= libc::SIG_IGN as u64 || flags & restart != 0 {
            return Ok(());
        }
        let path = format!("/proc/{}/mem", self.0);
        let memory = File::options().write(true).open(path)?;
        memory.write_all_at(&(flags | restart).to_ne_bytes(), address + 8)
    }

    /// `None` if the call is about a descriptor, whose opening was seen.
    fn path(&self, args: &[u64; 6], arg: Arg, how: Use) -> io::Result<Option<PathBuf>> {
        let (dir, address) = match arg {
            Arg::Path(at) => (libc::AT_FDCWD, args[at]),
            Arg::At(at) => (args[at] as i32, args[at + 1]),
        };
        let mut text = Vec::new();
        for count in [256, libc::PATH_MAX as usize] {
            if address != 0 && !text.contains(&0) {
                text = self.bytes(address, count)?;
            }
        }
        let text = text.split(|byte| *byte == 0).next().unwrap_or_default();
        match Path::new(OsStr::from_bytes(text)) {
            path if path.is_absolute() => Ok(Some(path.into())),
            _ if text.is_empty() && how != Use::Start => Ok(None),
            _ if text.is_empty() => self.directory(dir),
            path => Ok(self.directory(dir)?.map(|dir| dir.join(path))),
        }
    }

    /// `None` for a descriptor that is not open, with which the call fails.
    fn directory(&self, descriptor: i32) -> io::Result<Option<PathBuf>> {
        let link = match descriptor {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.0),
            _ => format!("/proc/{}/fd/{descriptor}", self.0),
        };
        match std::fs::read_link(link) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            path => Ok(Some(path?).filter(|path| path.is_absolute())),
        }
    }
}
