//! Agent programs: their definitions, the decoders of their output, and the classes of their failures.

pub mod decode;
mod definition;
mod failure;
mod invocation;
mod model;

pub use definition::{Harness, Registry};
pub use failure::{Evidence, Failure, FailureKind, classify};
pub use invocation::Turn;
pub use model::{AUTO, Model};
