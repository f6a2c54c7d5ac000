//! Agent programs: their definitions, the decoders of their output, and the classes of their failures.

pub mod decode;
mod definition;
mod failure;
mod invocation;
mod model;
mod reset;
mod resolve;

pub use definition::Harness;
pub use failure::{Evidence, Failure, FailureKind, classify};
pub use invocation::{Invocation, Turn};
pub use model::{AUTO, Model};
pub use reset::reset_time;
pub use resolve::Registry;
