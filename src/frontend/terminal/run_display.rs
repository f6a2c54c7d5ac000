//! Prints a run from its start to its ending, as the service reports it.

use std::cell::OnceCell;
use std::rc::Rc;

use super::progress::Progress;
use super::{diagnostics, out, out_json, say};
use crate::base::error::Result;
use crate::base::text;
use crate::frontend::{Exit, current_project, messages};
use crate::machine::Home;
use crate::model::{Origin, RunStatus};
use crate::service::{Listener, RunError, Service, Update};
use crate::store::RunState;
use crate::view;

pub struct RunDisplay {
    home: Home,
    /// Whether standard output gets the run as JSON. The text for people then goes to standard
    /// error.
    prints_json: bool,
    /// This is made on first use, so that a command which starts no run leaves the terminal alone.
    progress: OnceCell<Progress>,
}

impl RunDisplay {
    pub fn new(home: &Home, prints_json: bool) -> Rc<Self> {
        Rc::new(Self {
            home: home.clone(),
            prints_json,
            progress: OnceCell::new(),
        })
    }

    /// The service for the current project, and a display that shows its updates.
    pub fn with_service(prints_json: bool) -> Result<(Service, Rc<Self>)> {
        let home = Home::locate()?;
        let display = Self::new(&home, prints_json);
        let service = Service {
            home,
            project: current_project()?,
            listener: display.listener(),
        };
        Ok((service, display))
    }

    pub fn listener(self: &Rc<Self>) -> Listener {
        let display = self.clone();
        Listener::new(move |update| display.show(update))
    }

    pub fn progress(&self) -> &Progress {
        self.progress
            .get_or_init(|| Progress::new(self.home.clone()))
    }

    fn show(&self, update: Update<'_>) {
        match update {
            Update::Compiled { warnings } => diagnostics::show(warnings),
            Update::Probed { model, failure } => {
                let line = match failure {
                    None => format!("probe: {model} answers"),
                    Some(failure) => format!("probe: {model} failed, {failure}"),
                };
                say(text::printable(&line));
            }
            Update::TryingProject { commit } => say(format!(
                "Trying the setup and the check on {}, in a fresh worktree…",
                commit.short()
            )),
            Update::Starting {
                id,
                origin,
                base_name,
            } => say(text::printable(&heading(id, origin, base_name))),
            Update::Continuing { state } => {
                let workflow = &state.origin.workflow;
                let line = format!("Going on with run {} of {workflow}", state.id);
                say(text::printable(&line));
            }
            Update::NoteUnread { question } => super::note(format!(
                "no phase reads the note of `{}`, so no author is given it; `flow tell` reaches them",
                question.path.public()
            )),
            Update::Recorded { state, event } => self.progress().observe(state, event),
            Update::Tick { state } => self.progress().redraw(state),
            Update::EngineFinished => {
                self.progress().release();
                self.progress().clear();
            }
            Update::RunEnded { state, changes } => {
                say("");
                self.show_ending(state, changes);
            }
            Update::NotifyFailed { error } => {
                let why = text::headline(&error.to_string(), 300);
                self.progress()
                    .line(format!("note: `notify` failed: {why}"));
            }
        }
    }

    /// `changes` is git's summary of what the run changed.
    pub fn show_ending(&self, state: &RunState, changes: Option<&str>) {
        let closing = view::summary::closing(state, state.status(), changes);
        self.show_result(state, &closing);
    }

    pub fn show_detached(&self, state: &RunState) {
        let mut lines = vec![messages::detached(&state.id)];
        lines.extend(view::summary::next_steps(state, RunStatus::Running));
        self.show_result(state, &lines.join("\n"));
    }

    fn show_result(&self, state: &RunState, text_for_people: &str) {
        if self.prints_json {
            say(text_for_people);
            out_json(&view::json::run(state, state.status()));
        } else {
            out(text_for_people);
        }
    }

    /// Draws a workflow's mistakes. Any other error is passed on, to be shown as every command's
    /// errors are.
    pub fn show_refusal(&self, error: RunError) -> Result<Exit> {
        let mistakes = match error {
            RunError::Mistakes(mistakes) => mistakes,
            RunError::Other(error) => return Err(error),
        };
        diagnostics::show(&mistakes);
        let errors = text::count(diagnostics::errors_in(&mistakes), "error");
        say(format!("Nothing was run: {errors} to fix first."));
        if self.prints_json {
            out_json(&diagnostics::to_json(&mistakes));
        }
        Ok(Exit::Usage)
    }
}

/// Such as `Run k3x9ab2c of feature, from 1a2b3c4d (main)`.
fn heading(id: &str, origin: &Origin, base_name: Option<&str>) -> String {
    let mut heading = format!("Run {id} of {}", origin.workflow);
    if let Some(base) = &origin.base {
        heading += &format!(", from {}", base.short());
        if let Some(name) = base_name {
            heading += &format!(" ({name})");
        }
    }
    heading
}
