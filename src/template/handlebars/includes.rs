//! Reads the files that a template includes with `{{> ./file.md}}`.

use std::path::PathBuf;

use handlebars::Template;

use super::cursor::Cursor;
use super::rewrite::Rewriter;
use super::tags::MAX_NESTING;
use crate::loading::diagnostic::Code;
use crate::loading::source::Place;

const MAX_INCLUDES: usize = 1000;
const MAX_INCLUDED_BYTES: usize = 16 << 20;

/// What one template has included so far, at any depth.
#[derive(Default)]
pub struct Includes {
    /// The files that are being included, outermost first.
    in_progress: Vec<PathBuf>,
    count: usize,
    bytes: usize,
}

impl Rewriter<'_> {
    /// Reads and compiles an included file. Gives None after reporting why it cannot be included.
    pub fn compile_include(&mut self, name: &str, cursor: &mut Cursor) -> Option<Template> {
        let includer = &cursor.source.place.source;
        let source = match self.files.read_beside(includer, name) {
            Ok(source) => source,
            Err(why) => {
                let message = format!("cannot include `{name}`: {why}");
                let help = includer.hint_for(name);
                self.report(Code::UnreadableFile, cursor, name, message)
                    .help(help);
                return None;
            }
        };
        let in_progress = &self.includes.in_progress;
        if in_progress.contains(&source.path) || in_progress.len() >= MAX_NESTING {
            let message = format!("`{name}` ends up including itself");
            self.report(Code::Cycle, cursor, name, message)
                .help("remove this include");
            return None;
        }
        self.includes.count += 1;
        self.includes.bytes += source.text.len();
        if self.includes.count > MAX_INCLUDES || self.includes.bytes > MAX_INCLUDED_BYTES {
            let message =
                format!("the template is over the limit of {MAX_INCLUDES} includes or 16 MiB");
            self.report(Code::Limit, cursor, name, message);
            return None;
        }
        self.includes.in_progress.push(source.path.clone());
        let template = self.compile_text(&source.text, &Place::whole(&source));
        self.includes.in_progress.pop();
        Some(template)
    }
}
