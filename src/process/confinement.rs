//! The parts of the sandbox, and which of them a kernel enforces.

/// One kind of confinement.
#[derive(Clone, Copy, Debug)]
pub struct Confinement {
    /// Its name in logs and metrics.
    pub name: &'static str,
    /// Whether it is in force.
    pub enforced: bool,
    /// What it keeps programs from.
    pub keeps_from: &'static str,
    /// What the system must have.
    pub needs: &'static str,
}

/// The parts, given Landlock's ABI version and whether system calls can be filtered.
pub(super) fn parts((landlock, seccomp): (u8, bool)) -> Vec<Confinement> {
    let part = |name, enforced, keeps_from, needs| Confinement {
        name,
        enforced,
        keeps_from,
        needs,
    };
    vec![
        part(
            "files",
            landlock >= 1,
            "keys, tokens and other requests' files",
            "Linux 5.13 with Landlock",
        ),
        part(
            "truncation",
            landlock >= 3,
            "emptying files that are not theirs",
            "Linux 6.2 with Landlock",
        ),
        part(
            "tcp",
            landlock >= 4,
            "TCP ports that are not listed",
            "Linux 6.7 with Landlock",
        ),
        part(
            "udp",
            seccomp,
            "UDP when they have no ports, and other protocols",
            "seccomp filters",
        ),
        part(
            "signals",
            landlock >= 6,
            "other processes and abstract sockets",
            "Linux 6.12 with Landlock",
        ),
        part(
            "sockets",
            landlock >= 9,
            "other programs' Unix sockets",
            "Linux 7.1 with Landlock",
        ),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_landlock_is_credited_only_with_what_it_knows() {
        for (abi, expected) in [
            (0, "udp"),
            (1, "files udp"),
            (3, "files truncation udp"),
            (4, "files truncation tcp udp"),
            (6, "files truncation tcp udp signals"),
        ] {
            let enforced = parts((abi, true)).into_iter().filter(|part| part.enforced);
            let names: Vec<_> = enforced.map(|part| part.name).collect();
            assert_eq!(names.join(" "), expected);
        }
    }
}
