//! The workflow language: what a file may say, and how it is checked. Nothing here starts a
//! process.
//!
//! A file is loaded into the types of [`workflow`], which mirror its YAML. [`compile`] checks those
//! and turns them into a [`plan`], which is what the engine runs. [`import`] writes workflows from
//! the files of other tools.
//!
//! # Adding a key to a phase
//!
//! Search for `start_from` to see a whole example, or for `runs_on` to see a key that reaches each
//! of a phase's calls.
//!
//! 1. `workflow/phase.rs`: add a field to `Phase`. Its doc comment is the key's description in the
//!    schema.
//! 2. `workflow/actions.rs`: list the key in a table if only some actions take it, or if it needs
//!    or excludes another key.
//! 3. `plan/graph.rs`: add the checked value to `Phase`. If it belongs to one action, add it to
//!    that action's type in `plan/action.rs` instead.
//! 4. `compile/phase.rs`: fill that field in `Compiler::phase`. For a key of one action, start from
//!    `Compiler::action` in `compile/action.rs`.
//! 5. `compile/fingerprint.rs`: add the key to `IGNORED_KEYS` if it cannot change the phase's
//!    result. Every other key is hashed, so editing it makes a resumed run do the phase again.
//!    A called workflow is hashed whole, so there any edit does that.
//! 6. Act on the field in `src/engine/`, and show it in `src/view/dry_run/phase.rs`.
//!    If `src/exec/` must know of it, pass it through `CallSettings` (`src/engine/context.rs`) to
//!    `Request` (`src/model/call.rs`). A request is stored and sent to runners, so the new field
//!    needs `#[serde(default)]`, and `PROTOCOL` in `src/exec/remote/protocol.rs` must be raised.
//! 7. Describe the key in `docs/language.md`, and run
//!    `cargo run -- schema workflow > schemas/workflow.schema.json`.
//!
//! A key that `defaults` can set also needs a field in `Defaults` (`workflow/root.rs`) and in
//! `Inherited` (`compile/phase.rs`), which `Compiler::defaults` (`compile/settings.rs`) fills. A
//! group passes keys down to its phases through `Inherited` too.

pub mod compile;
pub mod import;
pub mod plan;
pub mod workflow;
