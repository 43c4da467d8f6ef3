//! Keeps requests away from link-local and cloud metadata addresses, and from unlisted ports.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

use crate::config::Scope;

/// Metadata services outside 169.254.0.0/16: Alibaba's, Azure's and Oracle's.
const METADATA: [Ipv4Addr; 3] = [
    Ipv4Addr::new(100, 100, 100, 200),
    Ipv4Addr::new(168, 63, 129, 16),
    Ipv4Addr::new(192, 0, 0, 192),
];

/// Refused by name too, because a proxy may resolve a name that we cannot.
const METADATA_NAMES: [&str; 4] = [
    "metadata.google.internal",
    "metadata.goog",
    "instance-data",
    "instance-data.ec2.internal",
];

/// A name that resolves to a forbidden address.
#[derive(Debug, thiserror::Error)]
#[error("link-local or metadata address")]
pub(crate) struct Forbidden;

fn is_forbidden(address: IpAddr) -> bool {
    let v4 = |high: u16, low: u16| {
        is_forbidden(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
    };
    match address {
        IpAddr::V4(address) => address.is_link_local() || METADATA.contains(&address),
        IpAddr::V6(address) => match address.segments() {
            // AWS's and Google's metadata ranges.
            [0xfd00, 0xec2, ..] | [0xfd20, 0xce, ..] => true,
            // IPv4 inside IPv6: compatible, mapped, translated, NAT64 and 6to4.
            [0, 0, 0, 0, 0 | 0xffff, 0 | 0xffff, high, low]
            | [0x64, 0xff9b, .., high, low]
            | [0x2002, high, low, ..] => v4(high, low),
            _ => address.is_unicast_link_local(),
        },
    }
}

/// Judges an `http(s)` URL's host as it is written.
pub(crate) fn check_host(url: &Url) -> Result<(), Forbidden> {
    let forbidden = match url.host() {
        Some(Host::Ipv4(address)) => is_forbidden(address.into()),
        Some(Host::Ipv6(address)) => is_forbidden(address.into()),
        Some(Host::Domain(name)) => METADATA_NAMES.contains(&name.trim_end_matches('.')),
        None => true,
    };
    if forbidden { Err(Forbidden) } else { Ok(()) }
}

/// The port of `url`, unless the project's helmfiles may use it or a `repositories` entry is there.
pub(crate) fn unlisted_port(scope: &Scope, url: &Url) -> Option<u16> {
    let port = url.port_or_known_default()?;
    let mut entries = scope.config.repositories.iter();
    let is_repository = entries.any(|entry| {
        Url::parse(entry.url.trim())
            .is_ok_and(|it| it.host() == url.host() && it.port_or_known_default() == Some(port))
    });
    (!is_repository && !scope.policy.ports.contains(&port)).then_some(port)
}

/// Judges what a name resolved to. One bad address spoils the answer.
pub(super) fn check_answer(
    answer: impl Iterator<Item = SocketAddr>,
) -> Result<Vec<SocketAddr>, Forbidden> {
    answer
        .map(|found| {
            (!is_forbidden(found.ip()))
                .then_some(found)
                .ok_or(Forbidden)
        })
        .collect()
}

/// The system's resolver, checked at the moment of connecting, so that a name cannot change its
/// answer after the check.
pub(super) struct Resolver;

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let answer = tokio::net::lookup_host((name.as_str(), 0)).await?;
            Ok(Box::new(check_answer(answer)?.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed(host: &str) -> bool {
        check_host(&Url::parse(&format!("http://{host}/")).unwrap()).is_ok()
    }

    #[test]
    fn every_spelling_is_refused() {
        for host in [
            "169.254.169.254",
            "169.254.170.23:80",
            "2852039166",
            "0xA9FEA9FE",
            "0251.0376.43518",
            "169.254.169.254.",
            "charts.example.com@169.254.0.1",
            "[fe80::1]",
            "[febf::1]",
            "[fd00:ec2::254]",
            "[fd00:ec2::23]",
            "[::ffff:169.254.169.254]",
            "[::169.254.169.254]",
            "[64:ff9b::a9fe:a9fe]",
            "[2002:a9fe:a9fe::]",
            "100.100.100.200",
            "Metadata.Google.Internal.",
        ] {
            assert!(!allowed(host), "{host}");
        }
        for host in [
            "10.0.0.1",
            "127.0.0.1",
            "[::1]",
            "[fd00::1]",
            "169.255.0.1",
            "example.com",
        ] {
            assert!(allowed(host), "{host}");
        }
    }

    #[test]
    fn one_bad_address_spoils_an_answer() {
        let answer = |all: &[&str]| check_answer(all.iter().map(|one| one.parse().unwrap()));
        assert_eq!(answer(&["10.0.0.1:0", "[::1]:0"]).unwrap().len(), 2);
        assert!(answer(&["10.0.0.1:0", "[::ffff:169.254.169.254]:0"]).is_err());
    }
}
