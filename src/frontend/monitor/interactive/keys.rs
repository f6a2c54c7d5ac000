//! What each key does in the full-screen monitor.

use std::ops::ControlFlow;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use futures_util::FutureExt;

use super::{FinishedOperation, FollowedCall, Session};
use crate::base::text;
use crate::frontend::action::Action;
use crate::frontend::messages;
use crate::frontend::monitor::draw::{Focus, Pager, Prompt, Target};
use crate::model::{CallId, RunStatus, StepKey};
use crate::view;
use crate::view::board::QuestionCard;
use crate::view::log_tail::Tail;

/// Tests set this variable to have the next key panic, and then see that the terminal is restored.
const PANIC_AT_KEY: &str = "__FLOW_PANIC_AT_KEY";

#[derive(Clone)]
pub enum PromptPurpose {
    /// The action is carried out if the person presses `y`.
    Confirm { run: String, action: Action },
    /// The person types the answer to the question with this key.
    Answer { run: String, step: StepKey },
    /// The person has answered no to that question, and types the note to go with it.
    NoteWithNo { run: String, step: StepKey },
    /// The person types a note for the agents under this phase, or for all.
    Tell { run: String, phase: Option<String> },
}

impl Session<'_> {
    /// Gives `Break` if the key leaves the monitor.
    pub(super) fn press(&mut self, key: KeyEvent) -> ControlFlow<()> {
        assert!(
            std::env::var_os(PANIC_AT_KEY).is_none(),
            "{PANIC_AT_KEY} is set"
        );
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return match key.code {
                KeyCode::Char('c') => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            };
        }
        self.screen.message = None;
        match (&mut self.screen.focus, key.code) {
            (Focus::Runs, KeyCode::Char('q')) => return ControlFlow::Break(()),
            (Focus::Runs, code) => self.press_on_runs(code),
            (_, KeyCode::Esc)
            | (Focus::Help, _)
            | (Focus::Pager(_), KeyCode::Char('q') | KeyCode::Left) => self.return_to_runs(),
            (Focus::Pager(pager), code) => pager.scroll(lines_moved_by(code)),
            (Focus::Prompt(_), code) => self.press_on_prompt(code),
        }
        ControlFlow::Continue(())
    }

    /// Pasted text counts only where an answer or a note is being typed.
    pub(super) fn paste(&mut self, text: &str) {
        if let Focus::Prompt(prompt) = &mut self.screen.focus
            && let Some(typed) = &mut prompt.typed
        {
            typed.push_str(&text.replace("\r\n", "\n").replace('\r', "\n"));
        }
    }

    fn return_to_runs(&mut self) {
        self.screen.focus = Focus::Runs;
        self.prompt_purpose = None;
        self.followed_call = None;
    }

    fn press_on_runs(&mut self, code: KeyCode) {
        self.screen.step(&self.overview, lines_moved_by(code));
        if code == KeyCode::Char('?') {
            self.screen.focus = Focus::Help;
            return;
        }
        let Some((board, target, selected_call)) = self.screen.selection(&self.overview) else {
            return;
        };
        let run = board.id.clone();
        let status = board.status;
        let can_resume = board.pid.is_none() && status != RunStatus::Succeeded;
        let selected_question = match target {
            Target::Question(_, step) => Some(step),
            _ => None,
        };
        match (code, selected_call) {
            (KeyCode::Enter, _) if selected_question.is_some() => {
                self.open_question(&run, selected_question);
            }
            (KeyCode::Char('a'), _) => self.open_question(&run, selected_question),
            (KeyCode::Enter | KeyCode::Char('f'), Some(call)) => self.follow_call(run, call),
            (KeyCode::Enter | KeyCode::Char('v'), _) => self.show_details(&run),
            (KeyCode::Char('c'), Some(call)) => self.confirm_cancel(run, call),
            (KeyCode::Char('c' | 'f'), None) => {
                self.refuse("Move to a worker or a call that is running first.".to_owned());
            }
            (KeyCode::Char('t'), _) => self.open_note(run, selected_call),
            (KeyCode::Char('s'), _) => {
                let question = format!("Stop run {run} once its running calls have ended?");
                self.confirm(&question, run, Action::Stop {});
            }
            (KeyCode::Char('r'), _) if can_resume => {
                let question = format!("Resume run {run}, in the background?");
                self.confirm(&question, run, Action::plain_resume());
            }
            (KeyCode::Char('r'), _) => self.refuse(format!(
                "Run {run} is {status}, so there is nothing to resume."
            )),
            _ => {}
        }
    }

    fn refuse(&mut self, why: String) {
        self.screen.message = Some(Err(why));
    }

    fn confirm(&mut self, question: &str, run: String, action: Action) {
        self.prompt_purpose = Some(PromptPurpose::Confirm { run, action });
        self.screen.focus = Focus::Prompt(Prompt::confirm(question));
    }

    fn confirm_cancel(&mut self, run: String, id: CallId) {
        let watch = self.monitor.watched.get(&run);
        let Some(call) = watch.and_then(|watch| watch.state.calls.get(&id)) else {
            return;
        };
        let consequence = match call.request.work.model() {
            Some(_) => "Its chain moves on, if it can.",
            None => "It fails.",
        };
        let what = format!("{} for {}", view::call_label(call), call.path.public());
        let question = format!("Cancel call {id} of run {run}, {what}? {consequence}");
        self.confirm(&question, run, Action::Cancel { call: id });
    }

    /// Opens the selected question, or else the selected run's first, or else any run's.
    fn open_question(&mut self, selected_run: &str, selected_question: Option<StepKey>) {
        let mut questions: Vec<(&String, &QuestionCard)> = Vec::new();
        for board in &self.overview.runs {
            questions.extend(board.questions.iter().map(|card| (&board.id, card)));
        }
        let best = questions.into_iter().min_by_key(|(run, card)| {
            let is_selected = selected_question.as_ref() == Some(&card.step);
            (*run != selected_run, !is_selected)
        });
        let Some((run, card)) = best else {
            return self.refuse("No question is open.".to_owned());
        };
        self.screen.focus = Focus::Prompt(Prompt::ask(run, card));
        self.prompt_purpose = Some(PromptPurpose::Answer {
            run: run.clone(),
            step: card.step.clone(),
        });
    }

    /// The note is for the work of the selected call, or else for the whole run.
    fn open_note(&mut self, run: String, selected_call: Option<CallId>) {
        let watch = self.monitor.watched.get(&run);
        let call = watch
            .zip(selected_call)
            .and_then(|(watch, id)| watch.state.calls.get(&id));
        let phase = call.map(|call| call.path.public());
        let recipients = phase.as_deref().unwrap_or("every agent");
        let request = format!("A note for {recipients}, in run {run}:");
        self.screen.focus = Focus::Prompt(Prompt::note(&request));
        self.prompt_purpose = Some(PromptPurpose::Tell { run, phase });
    }

    fn follow_call(&mut self, run: String, id: CallId) {
        let tail = Tail::default();
        self.followed_call = Some(FollowedCall { run, id, tail });
        self.screen.focus = Focus::Pager(Pager::following());
        self.read_followed_output();
    }

    fn show_details(&mut self, run: &str) {
        let details = match self.monitor.watched.get(run) {
            Some(watch) => view::details::run(&watch.scene(self.monitor.watched.home())),
            None => String::new(),
        };
        let details = console::strip_ansi_codes(&details);
        self.screen.focus = Focus::Pager(Pager::of(format!("flow view {run}"), &details));
    }

    fn press_on_prompt(&mut self, code: KeyCode) {
        let Focus::Prompt(prompt) = &mut self.screen.focus else {
            return;
        };
        match (&self.prompt_purpose, &mut prompt.typed) {
            (Some(purpose), Some(typed)) => match code {
                KeyCode::Enter => {
                    let (purpose, typed) = (purpose.clone(), typed.clone());
                    self.submit(purpose, typed);
                }
                KeyCode::Char(character) => typed.push(character),
                KeyCode::Backspace => {
                    typed.pop();
                }
                _ => prompt.text.scroll(lines_moved_by(code)),
            },
            (Some(PromptPurpose::Confirm { run, action }), _)
                if matches!(code, KeyCode::Char('y' | 'Y')) =>
            {
                self.start_action(run.clone(), action.clone());
            }
            _ => self.return_to_runs(),
        }
    }

    fn submit(&mut self, purpose: PromptPurpose, typed: String) {
        match purpose {
            PromptPurpose::Answer { run, step } => self.submit_answer(run, step, typed),
            PromptPurpose::NoteWithNo { run, step } => {
                let note = Some(typed).filter(|note| !note.trim().is_empty());
                let value = "no".to_owned();
                self.start_action(run, Action::Answer { step, value, note });
            }
            PromptPurpose::Tell { run, phase } => {
                self.start_action(run, Action::Tell { text: typed, phase });
            }
            PromptPurpose::Confirm { .. } => {}
        }
    }

    /// Sends the answer, unless it is a no that should have a note.
    fn submit_answer(&mut self, run: String, step: StepKey, value: String) {
        let watch = self.monitor.watched.get(&run);
        let mut questions = watch.into_iter().flat_map(|watch| &watch.state.questions);
        if let Some(question) = questions.find(|question| question.step == step)
            && question
                .parse(&value)
                .is_ok_and(|it| question.wants_note_with(&it))
        {
            let request = messages::request_for_note(question);
            self.screen.focus = Focus::Prompt(Prompt::note(&request));
            self.prompt_purpose = Some(PromptPurpose::NoteWithNo { run, step });
            return;
        }
        let note = None;
        self.start_action(run, Action::Answer { step, value, note });
    }

    /// The prompt stays open if the action is refused, so that an answer can be corrected.
    fn start_action(&mut self, run: String, action: Action) {
        let Some(watch) = self.monitor.watched.get(&run) else {
            return self.return_to_runs();
        };
        if let Err(error) = action.check(&watch.state) {
            return self.refuse(text::headline(&error.to_string(), 300));
        }
        self.screen.message = Some(Ok(action.describe_progress(&run)));
        let result = self.monitor.service.perform(run, action);
        self.operations
            .push(result.map(FinishedOperation::Action).boxed_local());
        self.return_to_runs();
    }
}

/// How many lines a key moves down. A negative number moves up.
fn lines_moved_by(code: KeyCode) -> isize {
    match code {
        KeyCode::Up | KeyCode::Char('k') => -1,
        KeyCode::Down | KeyCode::Char('j') => 1,
        KeyCode::PageUp => -15,
        KeyCode::PageDown | KeyCode::Char(' ') => 15,
        KeyCode::Home | KeyCode::Char('g') => isize::MIN,
        KeyCode::End | KeyCode::Char('G') => isize::MAX,
        _ => 0,
    }
}
