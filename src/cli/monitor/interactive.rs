//! The monitor on a terminal: its loop, and what each key does.

use std::time::Duration;

use crossterm::event::{
    DisableBracketedPaste, EnableBracketedPaste, Event, EventStream, KeyCode, KeyEvent,
    KeyEventKind, KeyModifiers,
};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};

use super::Monitor;
use crate::cli::action::{self, Action};
use crate::cli::signals::Signals;
use crate::error::{Error, Result};
use crate::keeper::CallDir;
use crate::runner::CallId;
use crate::store::RunStatus;
use crate::ui::board::{Board, QuestionCard};
use crate::ui::logs::Tail;
use crate::ui::monitor::{Focus, Overview, Pager, Prompt, Screen, Target};
use crate::{text, ui};

/// Tests set this to have the next key panic.
const PANIC_AT_KEY: &str = "__FLOW_PANIC_AT_KEY";
const FOLLOW_EVERY: Duration = Duration::from_millis(250);

/// What the prompt on the screen is for.
enum Intent {
    Confirm(String, Action),
    Answer(String, QuestionCard),
}

/// What a command said, and the run that it was healing, if it was.
type Done = (Option<String>, Result<String, String>);

struct Session<'a> {
    monitor: &'a mut Monitor,
    overview: Overview,
    screen: Screen,
    intent: Option<Intent>,
    following: Option<(String, CallId, Tail)>,
    commands: FuturesUnordered<LocalBoxFuture<'static, Done>>,
}

/// Gives the terminal back however the loop ends. ratatui does so for a panic, before the message is printed.
struct Restore;

impl Drop for Restore {
    fn drop(&mut self) {
        let _ = crossterm::execute!(std::io::stdout(), DisableBracketedPaste);
        let _ = ratatui::try_restore();
    }
}

pub async fn run(monitor: &mut Monitor, interval: Duration, stays: bool) -> Result<()> {
    let unusable =
        |error| Error::new(format!("cannot use the terminal: {error}")).help("--once needs none");
    let (mut signals, _restore) = (Signals::new()?, Restore);
    let (mut terminal, mut keys) = (ratatui::try_init().map_err(unusable)?, EventStream::new());
    // Pasted text would otherwise be taken for keys, and could stop a run.
    crossterm::execute!(std::io::stdout(), EnableBracketedPaste).map_err(unusable)?;
    let (overview, screen) = (monitor.overview(), Screen::new());
    let mut session = Session {
        monitor,
        overview,
        screen,
        intent: None,
        following: None,
        commands: FuturesUnordered::new(),
    };
    let mut look_at = tokio::time::Instant::now();
    loop {
        terminal
            .draw(|frame| session.screen.draw(frame, &session.overview))
            .map_err(unusable)?;
        tokio::select! {
            () = signals.any() => return Ok(()),
            event = keys.next() => match event {
                Some(Ok(Event::Key(key))) if key.kind != KeyEventKind::Release && !session.press(key) => return Ok(()),
                Some(Ok(Event::Paste(text))) => session.paste(&text),
                Some(Ok(_)) => continue,
                // The terminal is gone.
                Some(Err(_)) | None => return Ok(()),
            },
            Some((healed, said)) = session.commands.next() => match healed {
                Some(id) => session.monitor.healer.settle(&id, said),
                None => session.screen.message = Some(said),
            },
            () = tokio::time::sleep_until(look_at) => {}
        }
        session.look()?;
        look_at = tokio::time::Instant::now()
            + if session.following.is_some() {
                FOLLOW_EVERY.min(interval)
            } else {
                interval
            };
        if !stays && session.monitor.is_finished() && matches!(session.screen.focus, Focus::Runs) {
            return Ok(());
        }
    }
}

impl Session<'_> {
    fn look(&mut self) -> Result<()> {
        self.monitor.refresh()?;
        for (id, command_line) in self.monitor.healer.due(self.monitor.watches.values()) {
            self.commands.push(
                action::perform(command_line)
                    .map(|said| (Some(id), said))
                    .boxed_local(),
            );
        }
        self.overview = self.monitor.overview();
        self.read_output();
        Ok(())
    }

    fn read_output(&mut self) {
        let (Some((run, id, tail)), Focus::Pager(pager)) =
            (&mut self.following, &mut self.screen.focus)
        else {
            return;
        };
        let Some(call) = self
            .monitor
            .watches
            .get(run)
            .and_then(|watch| watch.state.calls.get(id))
        else {
            return;
        };
        let failure = call
            .outcome
            .as_ref()
            .and_then(|outcome| outcome.failure.as_ref());
        let status = failure.map_or(call.status().to_owned(), |failure| {
            text::headline(&failure.to_string(), 200)
        });
        pager.title = format!(
            "call {id}  {}  {}  {status}",
            call.path.public(),
            ui::news::doing(call)
        );
        pager.append(
            &tail.read_on(call, &CallDir(self.monitor.runs.home.call(run, *id))),
            2 * Tail::MOST_BYTES,
        );
    }

    /// Says whether to go on.
    fn press(&mut self, key: KeyEvent) -> bool {
        assert!(
            std::env::var_os(PANIC_AT_KEY).is_none(),
            "{PANIC_AT_KEY} is set"
        );
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return key.code != KeyCode::Char('c');
        }
        self.screen.message = None;
        match (&mut self.screen.focus, key.code) {
            (Focus::Runs, KeyCode::Char('q')) => return false,
            (Focus::Runs, code) => self.press_on_runs(code),
            (_, KeyCode::Esc)
            | (Focus::Help, _)
            | (Focus::Pager(_), KeyCode::Char('q') | KeyCode::Left) => self.close(),
            (Focus::Pager(pager), code) => pager.scroll(steps(code)),
            (Focus::Prompt(_), code) => self.press_on_prompt(code),
        }
        true
    }

    fn paste(&mut self, text: &str) {
        if let Focus::Prompt(Prompt {
            typed: Some(typed), ..
        }) = &mut self.screen.focus
        {
            typed.push_str(&text.replace("\r\n", "\n").replace('\r', "\n"));
        }
    }

    fn close(&mut self) {
        (self.screen.focus, self.intent, self.following) = (Focus::Runs, None, None);
    }

    fn press_on_runs(&mut self, code: KeyCode) {
        self.screen.step(&self.overview, steps(code));
        let Some((board, target, call)) = self.screen.selection(&self.overview) else {
            self.screen.focus = if code == KeyCode::Char('?') {
                Focus::Help
            } else {
                Focus::Runs
            };
            return;
        };
        let (run, is_live) = (board.id.clone(), board.pid.is_some());
        let confirm = |text: String, action| {
            Ok((Intent::Confirm(run.clone(), action), Prompt::confirm(&text)))
        };
        let asked = match (code, call) {
            (KeyCode::Char('?'), _) => return self.screen.focus = Focus::Help,
            (KeyCode::Enter, _) if matches!(target, Target::Question(..)) => {
                question(&self.overview, board, &target)
            }
            (KeyCode::Char('a'), _) => question(&self.overview, board, &target),
            (KeyCode::Enter | KeyCode::Char('f'), Some(call)) => {
                (self.following, self.screen.focus) = (
                    Some((run, call, Tail::default())),
                    Focus::Pager(Pager::following()),
                );
                return self.read_output();
            }
            (KeyCode::Enter | KeyCode::Char('v'), _) => {
                let view = self
                    .monitor
                    .watches
                    .get(&run)
                    .map(|watch| ui::view::run(&watch.state, watch.status));
                let pager = Pager::of(
                    format!("flow view {run}"),
                    &console::strip_ansi_codes(&view.unwrap_or_default()),
                );
                return self.screen.focus = Focus::Pager(pager);
            }
            (KeyCode::Char('c'), Some(call)) => {
                let Some(state) = self
                    .monitor
                    .watches
                    .get(&run)
                    .and_then(|watch| watch.state.calls.get(&call))
                else {
                    return;
                };
                let sequel = if state.request.work.model().is_some() {
                    "Its chain moves on, if it can."
                } else {
                    "It fails."
                };
                let what = format!("{} for {}", ui::news::doing(state), state.path.public());
                confirm(
                    format!("Cancel call {call} of run {run}, {what}? {sequel}"),
                    Action::Cancel { call },
                )
            }
            (KeyCode::Char('c' | 'f'), None) => {
                Err("Move to a worker or a call that is running first.".to_owned())
            }
            (KeyCode::Char('s'), _) => confirm(
                format!("Stop run {run} once its running calls have ended?"),
                Action::Stop {},
            ),
            (KeyCode::Char('r'), _) if is_live || board.status == RunStatus::Succeeded => {
                Err(format!(
                    "Run {run} is {}, so there is nothing to resume.",
                    board.status
                ))
            }
            (KeyCode::Char('r'), _) => confirm(
                format!("Resume run {run}, in the background?"),
                Action::Resume {},
            ),
            _ => return,
        };
        match asked {
            Ok((intent, prompt)) => {
                (self.intent, self.screen.focus) = (Some(intent), Focus::Prompt(prompt))
            }
            Err(why) => self.screen.message = Some(Err(why)),
        }
    }

    fn press_on_prompt(&mut self, code: KeyCode) {
        let (Focus::Prompt(prompt), Some(intent)) = (&mut self.screen.focus, &self.intent) else {
            return;
        };
        let (run, action) = match (intent, code, &mut prompt.typed) {
            (Intent::Confirm(run, action), KeyCode::Char('y' | 'Y'), _) => (run, action.clone()),
            (Intent::Answer(run, question), KeyCode::Enter, Some(typed)) => (
                run,
                Action::Answer {
                    step: question.step.clone(),
                    value: typed.clone(),
                },
            ),
            (_, KeyCode::Char(character), Some(typed)) => return typed.push(character),
            (_, KeyCode::Backspace, Some(typed)) => {
                return typed.truncate(typed.floor_char_boundary(typed.len().saturating_sub(1)));
            }
            (_, code, Some(_)) => return prompt.text.scroll(steps(code)),
            (_, _, None) => return self.close(),
        };
        match self
            .monitor
            .watches
            .get(run)
            .map(|watch| action.command_line(&watch.state))
        {
            Some(Ok(command_line)) => {
                self.screen.message = Some(Ok(text::headline(
                    &format!("flow {} …", command_line.join(" ")),
                    200,
                )));
                self.commands.push(
                    action::perform(command_line)
                        .map(|said| (None, said))
                        .boxed_local(),
                );
                self.close();
            }
            Some(Err(why)) => self.screen.message = Some(Err(text::headline(&why, 300))),
            None => self.close(),
        }
    }
}

/// The question that is selected; or else the selected run's first; or else any run's.
fn question(
    overview: &Overview,
    board: &Board,
    target: &Target,
) -> Result<(Intent, Prompt), String> {
    let all = [board]
        .into_iter()
        .chain(&overview.runs)
        .flat_map(|board| board.questions.iter().map(move |asked| (board, asked)));
    let is_selected =
        |asked: &QuestionCard| matches!(target, Target::Question(_, step) if *step == asked.step);
    let (board, asked) = all
        .min_by_key(|(_, asked)| !is_selected(asked))
        .ok_or("No question is open.")?;
    Ok((
        Intent::Answer(board.id.clone(), asked.clone()),
        Prompt::ask(&board.id, asked),
    ))
}

/// How far a key moves, in lines.
fn steps(code: KeyCode) -> isize {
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
