//! Lets others act on a use of a path before it takes effect.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use super::event::Use;
use super::walk::Walk;
use crate::task::lock;

type Observer = dyn Fn(Use, &Path, Option<u32>) + Send + Sync;

/// An observer is told of uses for as long as this is kept.
#[must_use]
pub struct Observation(#[expect(dead_code, reason = "it is only kept")] Arc<Observer>);

#[derive(Default)]
pub(super) struct Observers(Mutex<Vec<Weak<Observer>>>);

impl fmt::Debug for Observers {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("Observers")
    }
}

impl Observers {
    pub(super) fn add(&self, observer: Arc<Observer>) -> Observation {
        let mut all = lock(&self.0);
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&observer));
        Observation(observer)
    }

    pub(super) fn tell(&self, how: Use, walk: &Walk, thread: Option<u32>) {
        let all: Vec<_> = lock(&self.0).iter().filter_map(Weak::upgrade).collect();
        let path = walk.steps.last().map_or(Path::new("/"), |(path, _)| path);
        all.iter().for_each(|observer| observer(how, path, thread));
    }
}
