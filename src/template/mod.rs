//! Handlebars templates, CEL expressions, and the references to flow's data that they make.
//!
//! Compiling either one gives its code and a list of [`Reference`]s. The workflow's compiler checks
//! those before the run, and the engine uses them to supply only the data that is read.

mod cel;
pub mod half_typed;
mod handlebars;
mod reference;
mod resource_limit;

pub use self::cel::Expression;
pub use self::handlebars::tags::{tag_text, tags};
pub use self::handlebars::{RenderError, Template, WorktreeFiles};
pub use self::reference::{DataPath, Reference, Segment};
