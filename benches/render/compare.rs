//! One workload through the baseline, the floor and Tiphys, cold, changed and unread.

use crate::answer;
use crate::stack::{BASELINE, FLOOR, Rig, TIPHYS};
use crate::table::{Table, against, mebibytes, median, seconds};
use crate::unavoidable;
use crate::usage::{self, Usage};
use crate::workload::{Workload, after_next_change};

pub struct Comparison {
    name: String,
    /// The round in which memory was sampled.
    first: Round,
    timed: Vec<Round>,
}

#[derive(Clone)]
struct Round {
    baseline: Usage,
    cold: Usage,
    changed: Usage,
    unread: Usage,
    floor: f64,
    /// Cold and changed.
    unavoidable: [f64; 2],
    /// The sidecar's own peak, in KiB.
    sidecar: u64,
}

/// A round that warms up and samples memory, then `rounds` timed ones. With none, the first counts.
pub fn run(rig: &Rig, workload: Workload, rounds: usize) -> Comparison {
    let repo_server = rig.repo_server().start();
    let stock = rig.baseline(workload.line);
    let render = |plugin: &str, pid: u32, sample: bool| {
        answer::measure(&repo_server, &workload.commit(plugin), pid, sample)
    };
    // The repo-server clones the repository here.
    rig.floor.answer_with(&Default::default());
    render(FLOOR, std::process::id(), false);

    let round = |round: usize| {
        let (change, sample) = (2 * round, round == 0);
        workload.change(change);
        let sidecar = rig.tiphys();
        let (expected, baseline) = render(BASELINE, stock.server.pid(), sample);
        let (objects, cold) = render(TIPHYS, sidecar.pid(), sample);
        objects.assert_same_as(&expected);

        workload.change(change + 1);
        let (objects, changed) = render(TIPHYS, sidecar.pid(), false);
        objects.assert_same_as(&after_next_change(&expected, change));

        workload.change_elsewhere(change);
        let (same, unread) = render(TIPHYS, sidecar.pid(), false);
        same.assert_same_as(&objects);

        rig.floor.answer_with(&objects);
        let (echoed, floor) = render(FLOOR, std::process::id(), false);
        assert_eq!(echoed.len(), objects.len());
        Round {
            baseline,
            cold,
            changed,
            unread,
            floor: floor.seconds,
            unavoidable: unavoidable::measure(&workload),
            sidecar: usage::status(sidecar.pid(), "VmHWM"),
        }
    };
    let first = round(0);
    Comparison {
        timed: if rounds == 0 {
            vec![first.clone()]
        } else {
            (1..=rounds).map(round).collect()
        },
        name: workload.name.clone(),
        first,
    }
}

pub fn tables(comparisons: &[Comparison]) -> [Table; 3] {
    let mut times = Table::new(&["Workload", "Baseline", "Cold", "Changed", "Unread", "Floor"]);
    let mut bounds = Table::new(&[
        "Workload",
        "Bound, cold",
        "Tiphys, cold",
        "Bound, changed",
        "Tiphys, changed",
        "Bound, unread",
        "Tiphys, unread",
    ]);
    let mut costs = Table::new(&[
        "Workload",
        "CPU, baseline",
        "CPU, cold",
        "CPU, changed",
        "CPU, unread",
        "Memory, baseline",
        "Memory, cold",
        "Sidecar alone",
    ]);
    for Comparison { name, first, timed } in comparisons {
        let of = |figure: fn(&Round) -> f64| median(timed.iter().map(figure));
        let (baseline, floor) = (of(|it| it.baseline.seconds), of(|it| it.floor));
        let (cold, changed) = (of(|it| it.cold.seconds), of(|it| it.changed.seconds));
        let unread = of(|it| it.unread.seconds);
        times.row(
            name,
            [
                seconds(baseline),
                against(cold, baseline),
                against(changed, baseline),
                against(unread, baseline),
                seconds(floor),
            ],
        );

        let over = |time: f64, tools: f64| {
            [
                seconds(floor + tools),
                format!("{:+.0}%", 100.0 * (time / (floor + tools) - 1.0)),
            ]
        };
        bounds.row(
            name,
            [
                over(cold, of(|it| it.unavoidable[0])),
                over(changed, of(|it| it.unavoidable[1])),
                over(unread, 0.0),
            ]
            .concat(),
        );

        let cpu = [
            of(|it| it.baseline.cpu_seconds),
            of(|it| it.cold.cpu_seconds),
            of(|it| it.changed.cpu_seconds),
            of(|it| it.unread.cpu_seconds),
        ];
        let memory = [first.baseline.peak, first.cold.peak, first.sidecar];
        costs.row(
            name,
            cpu.map(|time| format!("{time:.2} s"))
                .into_iter()
                .chain(memory.map(mebibytes)),
        );
    }
    [times, bounds, costs]
}
