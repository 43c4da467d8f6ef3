//! Confines a program with what Linux offers an unprivileged process.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath,
    Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{self, FileType, Mode, OFlags, ResolveFlags};
use rustix::process::{self as sys, DumpableBehavior, Resource, Rlimit};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::{Access, syscalls};

/// The newest ABI that has been tried. An older kernel enforces what it knows.
const NEWEST: ABI = ABI::V10;
const DNS_PORT: u16 = 53;

/// The newest of the Landlock ABIs that matter here, and whether system calls can be filtered.
pub(super) fn probe() -> (u8, bool) {
    // A filter binds only the thread that applies it.
    let trial = std::thread::spawn(|| syscalls::filter(true, true)?.apply());
    (landlock_abi(), matches!(trial.join(), Ok(Ok(()))))
}

fn landlock_abi() -> u8 {
    let has = |add: fn(Ruleset) -> Result<Ruleset, RulesetError>| {
        let demand = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        add(demand).and_then(Ruleset::create).is_ok()
    };
    if has(|rules| rules.handle_access(AccessFs::ResolveUnix)) {
        9
    } else if has(|rules| rules.scope(Scope::Signal)) {
        6
    } else if has(|rules| rules.handle_access(AccessNet::ConnectTcp)) {
        4
    } else if has(|rules| rules.handle_access(AccessFs::Truncate)) {
        3
    } else {
        has(|rules| rules.handle_access(AccessFs::ReadFile)).into()
    }
}

/// Closes this process's memory and environment to others of the same user, and to core dumps.
pub(super) fn hide_own_memory() {
    // Fails only for an unknown value.
    let _ = sys::set_dumpable_behavior(DumpableBehavior::NotDumpable);
}

/// Makes `command` start confined. The caller must have only one thread when it spawns it.
#[allow(
    unsafe_code,
    reason = "the child must be confined between fork and exec"
)]
pub(super) fn confine(command: &mut Command, access: &Access) -> io::Result<()> {
    let mut rules = Some(rules(access).map_err(io::Error::other)?);
    let online = !access.ports.is_empty();
    let filter = syscalls::filter(online || landlock_abi() >= 4, online).ok();
    let restrict = move || {
        let no_core = Rlimit {
            current: Some(0),
            maximum: Some(0),
        };
        sys::setrlimit(Resource::Core, no_core)?;
        rustix::thread::set_no_new_privs(true)?;
        drop_capabilities()?;
        if let Some(rules) = rules.take() {
            rules.restrict_self().map_err(io::Error::other)?;
        }
        match filter.as_ref().map(syscalls::Filter::apply) {
            // A system without filters was reported at start.
            Some(Err(error)) if error.kind() == io::ErrorKind::OutOfMemory => Err(error),
            _ => Ok(()),
        }
    };
    // SAFETY: with no other thread, no lock is held at the fork, so the child may run any code.
    unsafe { command.pre_exec(restrict) };
    Ok(())
}

fn rules(access: &Access) -> Result<RulesetCreated, RulesetError> {
    let connect = AccessNet::ConnectTcp | AccessNet::ConnectSendUdp;
    let mut rules = Ruleset::default()
        .handle_access(AccessFs::from_all(NEWEST))?
        .handle_access(connect | AccessNet::BindTcp)?
        .scope(Scope::from_all(NEWEST))?
        .create()?;
    let devices = AccessFs::MakeChar | AccessFs::MakeBlock;
    for (paths, rights) in [
        (&access.read, AccessFs::from_read(NEWEST)),
        (&access.write, AccessFs::from_all(NEWEST) & !devices),
        (&access.sockets, AccessFs::ResolveUnix.into()),
    ] {
        let beneath = paths.iter().filter_map(|path| rule(path, rights));
        rules = rules.add_rules(beneath.map(Ok::<_, RulesetError>))?;
    }
    let dns = access.ports.first().map(|_| &DNS_PORT);
    for &port in access.ports.iter().chain(dns) {
        rules = rules.add_rule(NetPort::new(port, connect))?;
    }
    Ok(rules)
}

/// `None` if `path` is missing or has a link in it, which a program may have just put there.
fn rule(path: &Path, mut rights: BitFlags<AccessFs>) -> Option<PathBeneath<std::os::fd::OwnedFd>> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let file = fs::openat2(
        fs::CWD,
        path,
        flags,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )
    .ok()?;
    if !FileType::from_raw_mode(fs::fstat(&file).ok()?.st_mode).is_dir() {
        rights &= AccessFs::from_file(NEWEST);
    }
    Some(PathBeneath::new(file, rights))
}

/// Root keeps only its way with files, which Landlock bounds.
fn drop_capabilities() -> io::Result<()> {
    let files = CapabilitySet::CHOWN
        | CapabilitySet::DAC_OVERRIDE
        | CapabilitySet::FOWNER
        | CapabilitySet::FSETID;
    let held = rustix::thread::capabilities(None)?;
    let kept = CapabilitySets {
        effective: held.effective & files,
        permitted: held.permitted & files,
        inheritable: CapabilitySet::empty(),
    };
    if held != kept {
        rustix::thread::set_capabilities(None, kept)?;
    }
    Ok(())
}
