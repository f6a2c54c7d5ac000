//! What flow's own bridges print.

use super::{Activity, Closing, MAX_OUTPUT_BYTES, Told, Usage};
use crate::bridge::Message;
use crate::harness::FailureKind;
use crate::text;

pub fn read(message: Message, told: &mut Told) {
    match message {
        Message::Busy => {}
        Message::Session(id) => told.session = Some(id),
        Message::Words(words) if told.reply.len() <= MAX_OUTPUT_BYTES => told.reply += &words,
        Message::Words(_) => told.is_hopeless = true,
        Message::Tool(title) => {
            told.show_reply();
            told.reply.clear();
            told.activity
                .push(Activity::Tool(text::headline(&title, 200)));
        }
        Message::Denied(what) => told.deny(&what),
        Message::Notice(notice) => told.notice(&notice),
        Message::Usage(usage) => {
            told.own = Usage::default();
            told.own.add(usage);
        }
        Message::Totals(totals) => told.running = Some(totals),
        Message::Done => {
            told.show_reply();
            (told.closing, told.is_over) = (Some(Closing::Success), true);
        }
        Message::Failed(problem) => {
            told.fail(problem.message, problem.http_status);
            told.known_kind = problem.kind;
            told.limit = problem
                .retry_at
                .map(|at| (problem.kind.unwrap_or(FailureKind::Transient), Some(at)));
        }
    }
}
