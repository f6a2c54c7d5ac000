//! The monitor as a full screen: its loop, and the output of a call that is being followed.

mod keys;

use std::io;
use std::ops::ControlFlow;
use std::time::Duration;

use crossterm::event::{
    DisableBracketedPaste, EnableBracketedPaste, Event, EventStream, KeyEventKind,
};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::time::Instant;

use super::Monitor;
use super::draw::{Focus, Overview, Screen};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::exec::keeper::CallDir;
use crate::frontend::action::ActionResult;
use crate::frontend::terminal::signals::Signals;
use crate::model::CallId;
use crate::view;
use crate::view::log_tail::Tail;
use keys::PromptPurpose;

/// How often the output of a followed call is read, unless `--interval` is shorter.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(250);

struct Session<'a> {
    monitor: &'a mut Monitor,
    overview: Overview,
    screen: Screen,
    /// What the prompt on the screen is for, while there is one.
    prompt_purpose: Option<PromptPurpose>,
    followed_call: Option<FollowedCall>,
    operations: FuturesUnordered<LocalBoxFuture<'static, FinishedOperation>>,
}

/// The call whose output the pager shows.
struct FollowedCall {
    run: String,
    id: CallId,
    tail: Tail,
}

enum FinishedOperation {
    Action(ActionResult),
    Heal { run: String, result: ActionResult },
}

/// Restores the terminal when it is dropped. After a panic ratatui does that itself, before the
/// message is printed.
struct TerminalGuard;

impl Drop for TerminalGuard {
    fn drop(&mut self) {
        let _ = crossterm::execute!(io::stdout(), DisableBracketedPaste);
        let _ = ratatui::try_restore();
    }
}

pub async fn run(monitor: &mut Monitor) -> Result<()> {
    let mut signals = Signals::new()?;
    let mut session = Session {
        overview: monitor.overview(),
        monitor,
        screen: Screen::new(),
        prompt_purpose: None,
        followed_call: None,
        operations: FuturesUnordered::new(),
    };
    let result = session.show_until_left(&mut signals).await;
    tokio::select! {
        () = session.monitor.service.until_idle() => {}
        () = signals.any() => {}
    }
    result
}

fn unusable_terminal(error: io::Error) -> Error {
    Error::caused_by("cannot use the terminal", error).help("--once needs none")
}

impl Session<'_> {
    async fn show_until_left(&mut self, signals: &mut Signals) -> Result<()> {
        let _guard = TerminalGuard;
        let mut terminal = ratatui::try_init().map_err(unusable_terminal)?;
        let mut input = EventStream::new();
        // Pasted text would otherwise be taken for keys, and could stop a run.
        crossterm::execute!(io::stdout(), EnableBracketedPaste).map_err(unusable_terminal)?;
        let mut next_refresh = Instant::now();
        loop {
            terminal
                .draw(|frame| self.screen.draw(frame, &self.overview))
                .map_err(unusable_terminal)?;
            tokio::select! {
                () = signals.any() => return Ok(()),
                event = input.next() => match event {
                    Some(Ok(Event::Key(key))) if key.kind != KeyEventKind::Release => {
                        if self.press(key) == ControlFlow::Break(()) {
                            return Ok(());
                        }
                        // A key needs only a redraw. Reading the runs at each one would make
                        // scrolling slow.
                        continue;
                    }
                    Some(Ok(Event::Paste(text))) => self.paste(&text),
                    Some(Ok(_)) => continue,
                    // The terminal is gone.
                    Some(Err(_)) | None => return Ok(()),
                },
                Some(operation) = self.operations.next() => self.take_result(operation),
                () = tokio::time::sleep_until(next_refresh) => {}
            }
            self.refresh()?;
            next_refresh = Instant::now() + self.refresh_interval();
            let is_person_reading = !matches!(self.screen.focus, Focus::Runs);
            if !self.monitor.stays && self.monitor.have_all_finished() && !is_person_reading {
                return Ok(());
            }
        }
    }

    fn refresh_interval(&self) -> Duration {
        match self.followed_call {
            Some(_) => self.monitor.interval.min(FOLLOW_INTERVAL),
            None => self.monitor.interval,
        }
    }

    fn take_result(&mut self, operation: FinishedOperation) {
        match operation {
            FinishedOperation::Action(result) => self.screen.message = Some(result),
            FinishedOperation::Heal { run, result } => {
                self.monitor.healer.record_result(&run, result);
            }
        }
    }

    fn refresh(&mut self) -> Result<()> {
        let monitor = &mut *self.monitor;
        monitor.watched.refresh()?;
        for request in monitor.healer.take_due(monitor.watched.iter()) {
            let run = request.run.clone();
            let heal = monitor.service.heal(request);
            let heal = heal.map(|result| FinishedOperation::Heal { run, result });
            self.operations.push(heal.boxed_local());
        }
        self.overview = monitor.overview();
        self.read_followed_output();
        Ok(())
    }

    /// Adds the followed call's new output to the pager, and brings its title up to date.
    fn read_followed_output(&mut self) {
        let Some(FollowedCall { run, id, tail }) = &mut self.followed_call else {
            return;
        };
        let Focus::Pager(pager) = &mut self.screen.focus else {
            return;
        };
        let watched = &self.monitor.watched;
        let Some(call) = watched.get(run).and_then(|watch| watch.state.calls.get(id)) else {
            return;
        };
        let outcome = call.outcome.as_ref();
        let status = match outcome.and_then(|outcome| outcome.failure.as_ref()) {
            Some(failure) => text::headline(&failure.to_string(), 200),
            None => call.status().to_owned(),
        };
        let phase = call.path.public();
        pager.title = format!("call {id}  {phase}  {}  {status}", view::call_label(call));
        let output = tail.read_on(call, &CallDir(watched.home().call(run, *id)));
        pager.append(&output, 2 * Tail::MOST_BYTES);
    }
}
