//! Handlebars templates, CEL expressions, and the references to flow's data that they make.

mod allowance;
mod cel_bounded;
mod cel_rewrite;
mod cel_values;
mod expression;
mod helpers;
mod reference;
mod render;
mod rewrite;
mod simple;
mod tags;

pub use expression::Expression;
pub use reference::{Reference, Segment};
pub use render::{RenderError, Template, WorktreeFiles, show};
pub use tags::tags;
