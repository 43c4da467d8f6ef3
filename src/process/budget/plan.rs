//! Which programs may run in the memory that is left.
//!
//! Nobody knows how large a program will get, so one that is at work must have room to double.
//! Room goes first to programs that others may be waiting for, then to those that have started,
//! and within each class to the oldest request. So what holds memory finishes, and gives it back.

/// A program, as far as the plan cares.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Need {
    /// Lower is older.
    pub(super) request: u64,
    /// Whether a program that holds memory may be waiting for this one.
    pub(super) is_awaited: bool,
    pub(super) has_started: bool,
    /// It runs but does nothing, as when it waits for the network. It needs no room.
    pub(super) is_resting: bool,
    pub(super) bytes: u64,
}

/// For each of `needs`, whether it may run. `step` is the least room that a program gets.
/// `is_stuck` says that no program has ended for a while.
pub(super) fn plan(needs: &[Need], room: u64, step: u64, is_stuck: bool) -> Vec<bool> {
    let is_new = |need: &Need| !need.is_awaited && !need.has_started;
    let mut may_run: Vec<bool> = needs.iter().map(|need| need.is_resting).collect();
    let mut line: Vec<usize> = (0..needs.len()).filter(|at| !may_run[*at]).collect();
    line.sort_by_key(|at| {
        let need = &needs[*at];
        (!need.is_awaited, !need.has_started, need.request)
    });
    let all: u64 = needs.iter().map(|need| need.bytes).sum();
    let mut left = Some(room);
    for &at in &line {
        let need = &needs[at];
        // A program that dwarfs the rest must neither keep its memory by being paused, nor claim
        // all that is left. If it runs away, it is the one that is killed.
        if need.bytes > (2 * (all - need.bytes)).max(step) {
            left = left.map(|left| left - need.bytes.min(left / 2));
            may_run[at] = true;
            continue;
        }
        // New work leaves room for the helm that it will wait for.
        let spare = if is_new(need) { step } else { 0 };
        left = left.and_then(|left| left.checked_sub(need.bytes.max(step) + spare));
        may_run[at] = left.is_some();
    }
    // The first in line may run with less, or all might wait for each other.
    if let Some(&at) = line.first() {
        let first = &needs[at];
        let nothing_rests = line.len() == needs.len();
        may_run[at] |=
            nothing_rests || !is_new(first) && room >= step || first.is_awaited && is_stuck;
    }
    may_run
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEW: Need = Need {
        request: 9,
        is_awaited: false,
        has_started: false,
        is_resting: false,
        bytes: 0,
    };
    const HELM: Need = Need {
        is_awaited: true,
        ..NEW
    };

    fn growing(request: u64, bytes: u64) -> Need {
        Need {
            request,
            has_started: true,
            bytes,
            ..NEW
        }
    }

    fn resting(bytes: u64) -> Need {
        Need {
            is_resting: true,
            ..growing(0, bytes)
        }
    }

    #[test]
    fn the_oldest_request_grows_while_later_ones_wait() {
        let needs = [NEW, growing(2, 30), growing(1, 40)];
        assert_eq!(plan(&needs, 90, 10, false), [true, true, true]);
        assert_eq!(plan(&needs, 89, 10, false), [false, true, true]);
        assert_eq!(plan(&needs, 69, 10, false), [false, false, true]);
        assert_eq!(plan(&needs, 0, 10, false), [false, false, true]);
    }

    #[test]
    fn a_resting_program_takes_no_room_and_gets_its_helm() {
        assert_eq!(plan(&[resting(500), NEW], 20, 10, false), [true, true]);
        let needs = [resting(500), NEW, HELM];
        assert_eq!(plan(&needs, 19, 10, false), [true, false, true]);
        assert_eq!(plan(&needs, 9, 10, false), [true, false, false]);
        assert_eq!(plan(&needs, 9, 10, true), [true, false, true]);
        assert_eq!(plan(&needs[..2], 19, 10, true), [true, false]);
    }

    #[test]
    fn only_a_runaway_grows_into_the_last_of_the_room() {
        for (bytes, may_run) in [(100, false), (300, true)] {
            let needs = [resting(100), growing(1, bytes)];
            assert_eq!(plan(&needs, 9, 10, true), [true, may_run]);
        }
        let needs = [growing(1, 10), growing(2, 300), NEW];
        assert_eq!(plan(&needs, 50, 10, false), [true, true, true]);
    }
}
