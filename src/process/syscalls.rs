//! A seccomp filter for the ways onto the network that Landlock's port rules do not see.

use std::collections::BTreeMap;
use std::io;

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, c_int};
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// A socket's type, without its flags.
const TYPE_BITS: u64 = 0xf;
/// `SOCK_PACKET`; the kernel refuses any above it.
const LAST_TYPE: c_int = 10;
/// x86-64 has a second table of calls, for the x32 ABI.
const X32_BIT: i64 = 0x4000_0000;
const X32_SENDMSG: i64 = 518;
const X32_SENDMMSG: i64 = 538;

pub(super) struct Filter(BpfProgram);

impl Filter {
    /// Binds the calling thread and all that it starts.
    pub(super) fn apply(&self) -> io::Result<()> {
        seccompiler::apply_filter(&self.0).map_err(|error| match error {
            seccompiler::Error::Prctl(cause) | seccompiler::Error::Seccomp(cause) => cause,
            other => io::Error::other(other),
        })
    }
}

/// Allows Unix and netlink sockets, and plain TCP and UDP ones if asked to.
pub(super) fn filter(tcp: bool, udp: bool) -> io::Result<Filter> {
    compile(tcp, udp).map(Filter).map_err(io::Error::other)
}

fn compile(tcp: bool, udp: bool) -> Result<BpfProgram, BackendError> {
    let families = [AF_UNIX, AF_NETLINK, AF_INET, AF_INET6];
    let mut sockets = vec![when(&families.map(|family| (0, Ne, family)))?];
    for family in [AF_INET, AF_INET6] {
        for kind in 1..=LAST_TYPE {
            let of_kind = [(0, Eq, family), (1, MaskedEq(TYPE_BITS), kind)];
            // Multipath TCP, SCTP and ping are chosen by the protocol.
            let unless = |protocol| [&of_kind[..], &[(2, Ne, 0), (2, Ne, protocol)]].concat();
            sockets.push(match kind {
                libc::SOCK_STREAM if tcp => when(&unless(libc::IPPROTO_TCP))?,
                libc::SOCK_DGRAM if udp => when(&unless(libc::IPPROTO_UDP))?,
                _ => when(&of_kind)?,
            });
        }
    }
    // TCP Fast Open connects without calling `connect`.
    let fast_open = |flags| {
        let flag = libc::MSG_FASTOPEN;
        when(&[(flags, MaskedEq(flag as u64), flag)]).map(|rule| vec![rule])
    };
    let mut denied = BTreeMap::from([
        (libc::SYS_socket, sockets),
        (libc::SYS_sendto, fast_open(3)?),
        (libc::SYS_sendmsg, fast_open(2)?),
        (libc::SYS_sendmmsg, fast_open(3)?),
        // Its operations pass no filter.
        (libc::SYS_io_uring_setup, Vec::new()),
    ]);
    if cfg!(target_arch = "x86_64") {
        let twins: Vec<i64> = denied
            .keys()
            .copied()
            .chain([X32_SENDMSG, X32_SENDMMSG])
            .collect();
        denied.extend(twins.into_iter().map(|call| (call | X32_BIT, Vec::new())));
    }
    let refuse = SeccompAction::Errno(libc::EACCES as u32);
    let arch = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(denied, SeccompAction::Allow, refuse, arch)?.try_into()
}

/// A rule that matches if each numbered argument compares so.
fn when(conditions: &[(u8, SeccompCmpOp, c_int)]) -> Result<SeccompRule, BackendError> {
    let conditions = conditions.iter().map(|(argument, compare, value)| {
        SeccompCondition::new(
            *argument,
            SeccompCmpArgLen::Dword,
            compare.clone(),
            *value as u64,
        )
    });
    SeccompRule::new(conditions.collect::<Result<_, _>>()?)
}

#[cfg(test)]
mod tests {
    use rustix::io::Errno;
    use rustix::net::{AddressFamily, SocketType, ipproto, socket};

    #[test]
    fn only_the_asked_kinds_of_socket_can_be_made() {
        for (tcp, udp) in [(true, true), (true, false), (false, false)] {
            let trial = std::thread::spawn(move || {
                super::filter(tcp, udp).unwrap().apply().unwrap();
                [
                    (AddressFamily::UNIX, SocketType::STREAM, None),
                    (AddressFamily::INET, SocketType::STREAM, None),
                    (AddressFamily::INET, SocketType::DGRAM, Some(ipproto::UDP)),
                    (
                        AddressFamily::INET,
                        SocketType::STREAM,
                        Some(ipproto::MPTCP),
                    ),
                    (AddressFamily::INET, SocketType::RAW, Some(ipproto::TCP)),
                    (AddressFamily::PACKET, SocketType::RAW, None),
                ]
                .map(|(family, kind, protocol)| {
                    socket(family, kind, protocol).err() != Some(Errno::ACCESS)
                })
            });
            assert_eq!(trial.join().unwrap(), [true, tcp, udp, false, false, false]);
        }
    }
}
