//! Decodes the messages that flow's own bridges print.

use super::{Activity, Decoded, Ending, MAX_OUTPUT_BYTES, ReportedLimit};
use crate::base::text;
use crate::harness::client::Message;
use crate::model::{FailureKind, Usage};

pub fn read(message: Message, decoded: &mut Decoded) {
    match message {
        Message::Busy => {}
        Message::Session(id) => decoded.session = Some(id),
        Message::Words(words) if decoded.reply.len() <= MAX_OUTPUT_BYTES => decoded.reply += &words,
        Message::Words(_) => decoded.should_abort = true,
        Message::Tool(title) => {
            decoded.show_reply();
            decoded.reply.clear();
            decoded
                .activity
                .push(Activity::Tool(text::headline(&title, 200)));
        }
        Message::Denied(what) => decoded.add_denial(&what),
        Message::Notice(notice) => decoded.add_notice(&notice),
        Message::Usage(usage) => {
            decoded.call_usage = Usage::default();
            decoded.call_usage.add(usage);
        }
        Message::Totals(totals) => decoded.conversation_totals = Some(totals),
        Message::Done => {
            decoded.show_reply();
            decoded.ending = Some(Ending::Success);
            decoded.is_complete = true;
        }
        Message::Failed(problem) => {
            decoded.fail(problem.message, problem.http_status);
            decoded.known_kind = problem.kind;
            decoded.limit = problem.retry_at.map(|at| ReportedLimit {
                kind: problem.kind.unwrap_or(FailureKind::Transient),
                resets_at: Some(at),
            });
        }
    }
}
