//! The stream of server-sent events that tells a page when to fetch its data again.

use std::convert::Infallible;
use std::time::Duration;

use axum::extract::{Query, State};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::stream;

use super::Backend;
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::frontend::web::run_reader::ReaderHandle;

/// How often the stream looks for a change.
const POLL_INTERVAL: Duration = Duration::from_millis(400);

#[derive(serde::Deserialize)]
pub struct Options {
    /// The run on the page, whose calls' output counts as a change too.
    run: Option<String>,
}

/// An event says only that something has changed. Each stream starts with one, so a reconnect
/// misses nothing.
pub async fn stream(
    State(backend): State<Backend>,
    Query(options): Query<Options>,
) -> impl IntoResponse {
    let changes = stream::unfold(None, move |last_digest| {
        let reader = backend.reader.clone();
        let run = options.run.clone();
        async move {
            let digest = next_change(&reader, run, last_digest).await.ok()?;
            let event = Event::default()
                .id(digest.as_str())
                .retry(Duration::from_secs(1))
                .data("changed");
            Some((Ok::<_, Infallible>(event), Some(digest)))
        }
    });
    Sse::new(changes).keep_alive(KeepAlive::default())
}

async fn next_change(
    reader: &ReaderHandle,
    run: Option<String>,
    last_digest: Option<Digest>,
) -> Result<Digest> {
    loop {
        if last_digest.is_some() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        let run = run.clone();
        let digest = reader
            .read(move |reader| reader.digest_of_present_state(run.as_deref()))
            .await?;
        if last_digest.as_ref() != Some(&digest) {
            return Ok(digest);
        }
    }
}
