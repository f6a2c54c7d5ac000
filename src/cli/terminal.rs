//! Asks a run's questions on the terminal.

use std::io::{IsTerminal, Write};

use tokio::sync::oneshot;

use crate::compile::plan::AnswerForm;
use crate::engine::{Control, Stop};
use crate::store::{Journal, Question};
use crate::ui::progress::Progress;
use crate::{text, ui};

/// A job in the background must not read the terminal: the shell would suspend it, and the run with it.
pub fn is_interactive() -> bool {
    let is_in_front = || {
        rustix::termios::tcgetpgrp(std::io::stdin())
            .ok()
            .is_none_or(|front| front == rustix::process::getpgrp())
    };
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal() && is_in_front()
}

/// Gives nothing at the end of input.
fn read_line() -> oneshot::Receiver<String> {
    let (sender, receiver) = oneshot::channel();
    std::thread::spawn(move || {
        let mut line = Vec::new();
        if std::io::BufRead::read_until(&mut std::io::stdin().lock(), b'\n', &mut line)
            .is_ok_and(|length| length > 0)
        {
            let _ = sender.send(
                String::from_utf8_lossy(&line)
                    .trim_end_matches(['\n', '\r'])
                    .to_owned(),
            );
        }
    });
    receiver
}

fn prompt(question: &Question) {
    let choices = match &question.form {
        AnswerForm::YesOrNo => "[y/n] ".to_owned(),
        AnswerForm::Options(options) => format!("[{}] ", text::printable(&options.join(" / "))),
        AnswerForm::FreeText => String::new(),
    };
    let _ = write!(std::io::stderr(), "{choices}> ");
}

/// Returns at the end of input, leaving the questions to `flow answer`.
pub async fn ask_questions(journal: &Journal, control: &Control, progress: &Progress) {
    // A read cannot be called off, so one that is outrun by `flow answer` carries over to the next question.
    let mut reading = None;
    loop {
        let question = journal
            .until(|state| state.questions.first().cloned())
            .await;
        progress.hold();
        // What was typed before the question was there to read is no answer to it.
        let _ = rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush);
        ui::say(format!(
            "\n{} asks:\n{}",
            question.path.public(),
            text::printable(question.text.trim_end())
        ));
        loop {
            prompt(&question);
            let answered_elsewhere = journal.until(|state| {
                state
                    .questions
                    .iter()
                    .all(|open| open.step != question.step)
                    .then_some(())
            });
            let mut line = reading
                .take()
                .and_then(|mut stale: oneshot::Receiver<String>| {
                    stale.try_recv().is_err().then_some(stale)
                })
                .unwrap_or_else(read_line);
            let typed = tokio::select! {
                typed = &mut line => typed,
                () = answered_elsewhere => {
                    reading = Some(line);
                    ui::say("(answered with `flow answer`)");
                    break;
                }
            };
            let Ok(typed) = typed else {
                ui::say("");
                control.stays_for_answers.set(false);
                return progress.release();
            };
            match question
                .parse(&typed)
                .map(|answer| control.answer(journal, question.step.clone(), answer))
            {
                Ok(Ok(())) => break,
                Ok(Err(error)) => return control.stop(Stop::AfterCalls, &error.to_string()),
                Err(hint) => ui::say(format!("Please {}.", text::printable(&hint))),
            }
        }
        progress.release();
    }
}
