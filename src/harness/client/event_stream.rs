//! Reads the JSON values in the body of an HTTP response, which is normally server-sent events.

use std::cell::RefCell;
use std::future::ready;
use std::io::Cursor;
use std::pin::pin;

use futures_util::stream::{self, Stream, StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;
use sse_stream::SseByteStream;

use super::Problem;
use crate::harness::decode::MAX_OUTPUT_BYTES;
use crate::model::FailureKind;

/// The data of the event with which most servers end a stream.
const DONE: &str = "[DONE]";

/// Passes each JSON value in the body to `on_value` as it arrives, and stops at the first problem.
pub async fn read_json<T: DeserializeOwned>(
    body: impl Stream<Item = Result<impl AsRef<[u8]>, Problem>>,
    mut on_value: impl FnMut(T) -> Result<(), Problem>,
) -> Result<(), Problem> {
    // The parser has no limit on an event's size, and drops whatever is not an event. So the text
    // that it has been given since its last event is kept here.
    let since_last_event = RefCell::new(String::new());
    let input = text_pieces(body).map(|piece| {
        let piece = piece?;
        let mut kept = since_last_event.borrow_mut();
        kept.push_str(&piece);
        if kept.len() > MAX_OUTPUT_BYTES {
            let message = "its reply is over the limit of 16 MiB";
            return Err(Problem::new(FailureKind::Unknown, message));
        }
        Ok(Cursor::new(piece))
    });
    let mut events = pin!(SseByteStream::new(input));
    while let Some(event) = events.try_next().await.map_err(parser_problem)? {
        since_last_event.borrow_mut().clear();
        // Events with no blank line between them come out as the lines of a single event.
        for data in event.data.unwrap_or_default().lines().map(str::trim) {
            if !data.is_empty() && data != DONE {
                on_value(serde_json::from_str(data).map_err(|_| garbled(data))?)?;
            }
        }
    }
    // A server that ignores `stream` sends one bare object, and no events.
    for line in since_last_event.take().lines() {
        if let Ok(value) = serde_json::from_str(line) {
            on_value(value)?;
        }
    }
    Ok(())
}

/// The body as text, in which invalid UTF-8 has been replaced, since the parser would refuse it.
///
/// No piece goes past the end of a line, so the parser is never given more than its next event.
/// A blank line is added at the end, without which the parser would drop an unfinished last event.
fn text_pieces(
    body: impl Stream<Item = Result<impl AsRef<[u8]>, Problem>>,
) -> impl Stream<Item = Result<String, Problem>> {
    let mut decoder = encoding_rs::UTF_8.new_decoder();
    let pieces = body.map_ok(move |bytes| {
        let bytes = bytes.as_ref();
        let capacity = decoder.max_utf8_buffer_length(bytes.len());
        let mut text = String::with_capacity(capacity.unwrap_or_default());
        let _ = decoder.decode_to_string(bytes, &mut text, false);
        let lines: Vec<_> = text.split_inclusive('\n').map(str::to_owned).collect();
        stream::iter(lines).map(Ok::<_, Problem>)
    });
    let blank_line = stream::once(ready(Ok("\n\n".to_owned())));
    pieces.try_flatten().chain(blank_line)
}

/// Recovers the problem with which the parser's input failed.
fn parser_problem(error: sse_stream::Error) -> Problem {
    match error {
        sse_stream::Error::Body(error) => match error.downcast() {
            Ok(problem) => *problem,
            Err(other) => garbled(&other.to_string()),
        },
        other => garbled(&other.to_string()),
    }
}

fn garbled(detail: &str) -> Problem {
    let message = format!("the stream is garbled: {detail}");
    Problem::new(FailureKind::Transient, message)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use serde_json::{Value, json};

    use super::*;

    /// The values in a body that arrives in these chunks, as a JSON array.
    fn read_chunks<'a>(
        chunks: impl IntoIterator<Item = Result<&'a [u8], Problem>>,
    ) -> Result<Value, Problem> {
        let mut values: Vec<Value> = Vec::new();
        let reading = read_json(stream::iter(chunks), |value| {
            values.push(value);
            Ok(())
        });
        reading.now_or_never().unwrap()?;
        Ok(values.into())
    }

    /// Checks the values in a body, for every size of chunk in which it could arrive.
    #[track_caller]
    fn check(body: impl AsRef<[u8]>, expected: Value) {
        let body = body.as_ref();
        for size in 1..=body.len() {
            let values = read_chunks(body.chunks(size).map(Ok)).unwrap();
            assert_eq!(values, expected, "in chunks of {size}");
        }
    }

    #[test]
    fn each_event_is_one_value() {
        check(
            "data: \"é\"\n\ndata:{\"a\":2}\r\n\r\n",
            json!(["é", { "a": 2 }]),
        );
    }

    #[test]
    fn comments_other_fields_empty_data_and_done_are_skipped() {
        let body = ": ping\n\nevent: x\nid: 7\ndata: 1\n\ndata:\n\nnoise\n\ndata: [DONE]\n\n";
        check(body, json!([1]));
    }

    #[test]
    fn the_last_event_needs_no_blank_line() {
        check("data: 1\n\ndata: 2", json!([1, 2]));
        check("data: 1\n\ndata: 2\n", json!([1, 2]));
    }

    #[test]
    fn events_may_be_separated_by_a_single_newline() {
        check("data: 1\ndata: 2\ndata: [DONE]\n", json!([1, 2]));
    }

    #[test]
    fn a_bare_object_is_read() {
        check("{\"a\":1}", json!([{ "a": 1 }]));
    }

    #[test]
    fn a_bare_error_after_the_last_event_is_read() {
        check("data: 1\n\n{\"error\":2}\n", json!([1, { "error": 2 }]));
    }

    #[test]
    fn invalid_utf8_is_replaced() {
        check(b"data: \"a\xffb\"\n\n", json!(["a\u{fffd}b"]));
    }

    #[test]
    fn data_that_is_not_json_is_a_transient_failure() {
        let problem = read_chunks([Ok(&b"data: {oops\n\n"[..])]).unwrap_err();
        assert_eq!(problem.kind, Some(FailureKind::Transient));
        assert_eq!(problem.message, "the stream is garbled: {oops");
    }

    #[test]
    fn a_broken_connection_keeps_its_own_problem() {
        let chunks = [Ok(&b"data: {"[..]), Err(Problem::new(None, "reset"))];
        assert_eq!(read_chunks(chunks).unwrap_err().message, "reset");
    }

    #[test]
    fn an_event_over_the_limit_is_refused() {
        let body = format!("data: \"{}\"\n\n", "x".repeat(MAX_OUTPUT_BYTES));
        let problem = read_chunks(body.as_bytes().chunks(1 << 16).map(Ok)).unwrap_err();
        assert_eq!(problem.message, "its reply is over the limit of 16 MiB");
    }

    #[test]
    fn the_limit_is_on_each_event_and_not_on_the_stream() {
        let event = format!("data: \"{}\"\n\n", "x".repeat(MAX_OUTPUT_BYTES / 2));
        let values = read_chunks((0..3).map(|_| Ok(event.as_bytes()))).unwrap();
        assert_eq!(values.as_array().unwrap().len(), 3);
    }
}
