//! The product under a real Argo CD.

mod harness;
