//! Which releases an outline of an app cannot do without.
//!
//! An outline tells what an app reads and which Applications it defines. Tiphys reads a release's
//! chart and values itself, so helm need not run to learn the first.

use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::keyless;
use crate::config::Scope;
use crate::release::Release;
use crate::secrets::Placeholders;
use crate::text::byte_pattern;

/// Whether its chart, values or flags hold Argo CD's API group or the commit's hash, or its chart
/// may refuse a placeholder. Blocks.
pub fn needs(release: &Release, scope: &Scope, placeholders: &Placeholders) -> bool {
    // `argocd.argoproj.io/…` is an annotation.
    static GROUP: LazyLock<Regex> = LazyLock::new(|| byte_pattern(r"(?-u)(^|[^.])argoproj"));
    let revision = scope.revision.get(..7);
    let is_telling = |bytes: &[u8]| {
        GROUP.is_match(bytes)
            || revision.is_some_and(|it| memchr::memmem::find(bytes, it.as_bytes()).is_some())
    };
    let made = placeholders.all();
    let is_needed =
        |path: &Path, bytes: &[u8]| is_telling(bytes) || keyless::may_refuse(path, bytes, &made);
    release.inputs.iter().any(|input| is_telling(&input.bytes))
        || release
            .flags
            .to_args()
            .iter()
            .chain(&release.name)
            .any(|it| is_telling(it.as_bytes()))
        || release.chart.any_file(&scope.config.limits, is_needed)
}
