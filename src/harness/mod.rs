//! Agent programs: how they are defined, how their output is decoded, and why their calls fail.
//!
//! # Adding a built-in harness
//!
//! Search for `gemini` to see a whole example.
//!
//! 1. `builtin.yaml`: add its command and its arguments. Its place there is its place in `auto`.
//! 2. If it prints events in a format of its own, add a variant to `Format` in
//!    `src/model/settings.rs` and a reader in `decode/`. Put samples of its output in
//!    `tests/transcripts/`, name it in `CLIS` in `decode/tests.rs`, and write the files in
//!    `schemas/` again with `flow schema`.
//! 3. `failure.rs`: add any words by which it reports a usage limit, a missing login and the like.
//! 4. `src/exec/reviewer_guard/`: list the files of a project that configure it, so that a change
//!    cannot configure its own reviewer.
//! 5. `src/base/environment.rs`: list the variables that it sets for the programs that it starts.
//! 6. `definition.rs`: if it serves models of several makers, teach `lineage` and
//!    `has_limit_per_provider` about it.
//! 7. Pin it in `tests/rig/with-offline-agents`, test it in `tests/flow/real_clis/`, and describe
//!    it in `docs/harnesses.md`.

pub mod client;
pub mod decode;
mod definition;
mod failure;
pub mod gemini_prompt;
mod invocation;
mod registry;
mod reset;
mod resolve;
pub mod written;

pub use definition::{Harness, Reporting};
pub use failure::{Evidence, classify};
pub use invocation::{Invocation, InvocationInputs};
pub use registry::Registry;
pub use reset::reset_time;
