//! Review panels.
//!
//! `input` builds what a `panel` is shown, and `seating` chooses each seat's models. Each `seat`
//! gives its verdict, and `tally` counts them.

pub mod input;
pub mod panel;
mod phase;
mod seat;
pub mod seating;
pub mod tally;
