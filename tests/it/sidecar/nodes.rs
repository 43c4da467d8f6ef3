//! Kernels and networks that differ from this one.

use std::os::unix::process::CommandExt;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::support::{Port, Sidecar, SidecarBuilder, in_network_namespace, net};

/// Makes the kernel look like one that was booted with `ipv6.disable=1`.
fn without_ipv6(builder: SidecarBuilder) -> SidecarBuilder {
    let family = libc::AF_INET6 as u64;
    let is_ipv6 = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, family);
    let rules = vec![SeccompRule::new(vec![is_ipv6.unwrap()]).unwrap()];
    let absent = SeccompAction::Errno(libc::EAFNOSUPPORT as u32);
    let arch = std::env::consts::ARCH.try_into().unwrap();
    let calls = [(libc::SYS_socket, rules)].into();
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, absent, arch).unwrap();
    let filter = BpfProgram::try_from(filter).unwrap();
    builder.with(|mut command| {
        let apply = move || seccompiler::apply_filter(&filter).map_err(std::io::Error::other);
        #[allow(unsafe_code, reason = "the filter must be set between fork and exec")]
        // SAFETY: unless it fails, the closure only makes two system calls.
        unsafe {
            command.raw().pre_exec(apply)
        };
        command
    })
}

#[test]
fn a_port_alone_means_ipv4_and_ipv6_or_whichever_there_is() {
    in_network_namespace(|| {
        for has_ipv6 in [true, false] {
            let port = Port::reserve();
            let builder = Sidecar::builder().env("TIPHYS_HTTP_ADDR", format!(":{port}"));
            let sidecar = if has_ipv6 {
                builder
            } else {
                without_ipv6(builder)
            }
            .spawn();
            let answers = |host: &str| net::get(&format!("http://{host}:{port}/readyz")).is_some();
            sidecar.wait_until(|| answers("127.0.0.1"));
            assert_eq!(answers("[::1]"), has_ipv6);
        }
    });
}
