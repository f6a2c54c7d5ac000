//! Decides which phases, items, tries and passes run, and in what order.
//!
//! A phase goes through these files from the outside in: `graph` waits for its needs, `phase` tests
//! its `if`, `items` runs it for each item, `tries` retries it, `passes` repeats it, and `action`
//! does its work. `join` merges the commits of the phases that it needs.

mod action;
mod callee;
mod command;
mod graph;
mod items;
mod join;
mod passes;
mod phase;
mod tries;
