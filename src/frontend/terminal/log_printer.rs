//! Prints what a run's calls said and did, for `flow logs`, reading their files as these grow.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::PathBuf;

use crate::base::text;
use crate::exec::keeper::CallDir;
use crate::model::{CallId, Outcome};
use crate::store::{CallState, RunState};
use crate::view::item_names;
use crate::view::log_tail::read_new_text;
use crate::view::model_or_role;

/// The most that is shown of one log at a time, unless the output is raw.
const MAX_SHOWN_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Printer {
    /// Whether it copies the programs' own bytes, whole, and adds nothing to standard output.
    is_raw: bool,
    /// How far each file has been printed.
    offsets: HashMap<PathBuf, u64>,
    /// The call whose heading was printed last.
    current_call: Option<CallId>,
    /// Whether the text that was printed last did not end in a line break.
    is_mid_line: bool,
}

impl Printer {
    pub fn new(is_raw: bool) -> Self {
        Self {
            is_raw,
            ..Self::default()
        }
    }

    /// Prints what a call and its setup have written since the last time, and why it failed if it
    /// has.
    pub fn catch_up(
        &mut self,
        state: &RunState,
        call: &CallState,
        dir: &CallDir,
        out: &mut impl Write,
    ) -> io::Result<()> {
        if self.is_raw {
            for dir in [&dir.setup(), dir] {
                self.copy_new_bytes(dir.stdout(), out)?;
                self.copy_new_bytes(dir.stderr(), &mut io::stderr())?;
            }
            return Ok(());
        }
        for path in [dir.setup().log(), dir.log()] {
            let offset = self.offsets.entry(path.clone()).or_default();
            let new_text = read_new_text(&path, offset, MAX_SHOWN_BYTES, call.outcome.is_some())?;
            self.print_text(state, call, &new_text, out)?;
        }
        let Some(outcome) = &call.outcome else {
            return Ok(());
        };
        // A call that has ended gets its heading even if it wrote nothing.
        self.print_heading_if_new(state, call, out)?;
        self.finish_line(out)?;
        match failure_text(call, outcome, dir) {
            Some(text) => self.print_text(state, call, &text, out),
            None => Ok(()),
        }
    }

    fn copy_new_bytes(&mut self, path: PathBuf, out: &mut impl Write) -> io::Result<()> {
        let Ok(mut file) = File::open(&path) else {
            return Ok(());
        };
        let offset = self.offsets.entry(path).or_default();
        file.seek(SeekFrom::Start(*offset))?;
        *offset += io::copy(&mut file, out)?;
        Ok(())
    }

    fn print_text(
        &mut self,
        state: &RunState,
        call: &CallState,
        text: &str,
        out: &mut impl Write,
    ) -> io::Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        self.print_heading_if_new(state, call, out)?;
        self.is_mid_line = !text.ends_with('\n');
        out.write_all(text::printable(text).as_bytes())
    }

    /// Prints a call's heading, unless the output is already under that heading.
    fn print_heading_if_new(
        &mut self,
        state: &RunState,
        call: &CallState,
        out: &mut impl Write,
    ) -> io::Result<()> {
        if self.current_call == Some(call.id) {
            return Ok(());
        }
        self.current_call = Some(call.id);
        self.finish_line(out)?;
        let request = &call.request;
        let role_and_model = match request.work.model() {
            Some(_) => format!("{} {}", request.role, model_or_role(call)),
            None => model_or_role(call),
        };
        let heading = format!(
            "== call {}: {}{}, {role_and_model}, round {}",
            call.id,
            call.path,
            item_names(state, &call.path),
            request.round
        );
        writeln!(out, "{}", console::style(heading).bold())
    }

    fn finish_line(&mut self, out: &mut impl Write) -> io::Result<()> {
        if self.is_mid_line {
            self.is_mid_line = false;
            writeln!(out)?;
        }
        Ok(())
    }
}

/// The last lines for a call that failed. None if it succeeded.
fn failure_text(call: &CallState, outcome: &Outcome, dir: &CallDir) -> Option<String> {
    let last_line = format!("! failed: {}\n", outcome.failure.as_ref()?);
    // An event stream's log leaves standard error out, but a failure is often explained there.
    if call.request.work.model().is_some() && !dir.log().exists() {
        let with_stderr = format!("{}\n{last_line}", outcome.stderr.trim_end());
        return Some(with_stderr.trim_start().to_owned());
    }
    Some(last_line)
}
