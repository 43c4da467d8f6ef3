//! What is shipped beside the binary: manifests, plugin.yaml, the image's inputs.

mod manifests;
mod monitoring;
mod release;
