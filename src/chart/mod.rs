//! A chart's files, as helm's loader sees them.

mod contents;
mod error;
mod files;
mod ignore;
pub(crate) mod metadata;
mod schema;

pub use contents::{Chart, Contents, Embedded, Findings};
pub use error::Error;
pub use files::ChartFiles;
pub(crate) use files::{SIZE_SETTING, check_whole, read_optional};
