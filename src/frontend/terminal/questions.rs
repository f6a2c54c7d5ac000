//! Asks a run's questions on the terminal.

use std::io::{self, BufRead, IsTerminal, Write};

use rustix::termios::{self, QueueSelector};
use tokio::sync::oneshot;

use super::progress::Progress;
use super::say;
use crate::base::text;
use crate::engine::{Control, Stop};
use crate::frontend::messages;
use crate::model::{Answer, AnswerForm, Question};
use crate::store::{Journal, RunState};
use crate::view;

/// Whether a person can be asked. A background job must not read the terminal, since the shell
/// would suspend it.
pub fn is_interactive() -> bool {
    let is_in_foreground = || match termios::tcgetpgrp(io::stdin()) {
        Ok(foreground_group) => foreground_group == rustix::process::getpgrp(),
        Err(_) => true,
    };
    io::stdin().is_terminal() && io::stderr().is_terminal() && is_in_foreground()
}

/// Asks each question as it opens. At the end of input this returns, and leaves the questions to
/// `flow answer`.
pub async fn ask_each(journal: &Journal, control: &Control, progress: &Progress) {
    let mut input = LineReader::default();
    loop {
        let question = journal
            .until(|state| state.questions.first().cloned())
            .await;
        progress.hold();
        // What was typed before the question was there to read is no answer to it.
        let _ = termios::tcflush(io::stdin(), QueueSelector::IFlush);
        let text = journal.masker().mask(question.text.trim_end());
        let text = text::printable(&text);
        say(format!("\n{} asks:\n{text}", question.path.public()));
        if let Some(default) = view::summary::describe_default(&question) {
            say(default);
        }
        match read_answer(&question, journal, &mut input).await {
            Reply::Answer(answer) => {
                if let Err(error) = control.answer(journal, question.step, answer) {
                    return control.stop(Stop::AfterCalls, &error.to_string());
                }
            }
            Reply::AnsweredElsewhere if question.default.is_some() => say("(it has an answer now)"),
            Reply::AnsweredElsewhere => say("(answered with `flow answer`)"),
            Reply::EndOfInput => {
                say("");
                control.stays_for_answers.set(false);
                return progress.release();
            }
        }
        progress.release();
    }
}

enum Reply {
    Answer(Answer),
    AnsweredElsewhere,
    EndOfInput,
}

/// Prompts again until what is typed fits the question.
async fn read_answer(question: &Question, journal: &Journal, input: &mut LineReader) -> Reply {
    let is_closed = |state: &RunState| (!state.is_asking(&question.step)).then_some(());
    tokio::select! {
        answer = read_typed_answer(question, input) => answer.map_or(Reply::EndOfInput, Reply::Answer),
        () = journal.until(is_closed) => Reply::AnsweredElsewhere,
    }
}

/// Gives None at the end of input.
async fn read_typed_answer(question: &Question, input: &mut LineReader) -> Option<Answer> {
    let value = loop {
        print_prompt(question);
        match question.parse(&input.next_line().await?) {
            Ok(value) => break value,
            Err(hint) => say(format!("Please {}.", text::printable(&hint))),
        }
    };
    if !question.wants_note_with(&value) {
        return Some(value.into());
    }
    let _ = write!(io::stderr(), "{}\n> ", messages::request_for_note(question));
    let typed = input.next_line().await?;
    let note = Some(typed.trim().to_owned()).filter(|note| !note.is_empty());
    Some(Answer { value, note })
}

fn print_prompt(question: &Question) {
    let choices = match &question.form {
        AnswerForm::YesOrNo => "[y/n] ".to_owned(),
        AnswerForm::Options(options) if question.is_from_agent => {
            format!(
                "[{} / your own words] ",
                text::printable(&options.join(" / "))
            )
        }
        AnswerForm::Options(options) => format!("[{}] ", text::printable(&options.join(" / "))),
        AnswerForm::FreeText => String::new(),
    };
    let _ = write!(io::stderr(), "{choices}> ");
}

/// Reads lines of standard input on another thread.
///
/// A read cannot be cancelled. If its question is answered elsewhere, the read goes on and serves
/// the next question.
#[derive(Default)]
struct LineReader {
    unfinished_read: Option<oneshot::Receiver<String>>,
}

impl LineReader {
    /// Gives None at the end of input.
    async fn next_line(&mut self) -> Option<String> {
        // A line that was typed while no question was open answers nothing.
        self.unfinished_read
            .take_if(|read| !matches!(read.try_recv(), Err(oneshot::error::TryRecvError::Empty)));
        let read = self.unfinished_read.get_or_insert_with(start_reading_line);
        let line = read.await.ok();
        self.unfinished_read = None;
        line
    }
}

fn start_reading_line() -> oneshot::Receiver<String> {
    let (sender, receiver) = oneshot::channel();
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        let read = io::stdin().lock().read_until(b'\n', &mut bytes);
        if read.is_ok_and(|length| length > 0) {
            let line = String::from_utf8_lossy(&bytes);
            let _ = sender.send(line.trim_end_matches(['\n', '\r']).to_owned());
        }
    });
    receiver
}
