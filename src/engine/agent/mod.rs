//! An agent at work.
//!
//! A `job` takes some work through its `rounds`. Each round is a `turn` of the agent, then
//! `checking`, then `reviewing`. A turn goes down the agent's chain of models until one answers,
//! and `next_model` decides which to ask. `hearing` adds turns for a person's notes, and
//! `asking` for the answers to the agent's questions. `hand_edits` takes a person's edit as a turn.

mod asking;
mod auto;
mod checking;
mod commit_message;
mod guarding;
mod hand_edits;
mod hearing;
pub mod job;
mod marking;
mod next_model;
pub mod phase;
mod request;
mod reviewing;
pub mod rounds;
pub mod turn;
