//! The cockpit's addresses, and the handler of each.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{StatusCode, Uri};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use futures_util::stream;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::guard::{self, Guard};
use super::page_files;
use super::run_reader::{ReaderHandle, Surroundings};
use crate::base::digest::Digest;
use crate::base::error::{Category, Error, Result};
use crate::base::text;
use crate::exec::keeper::CallDir;
use crate::frontend::action::{Action, BackgroundService};
use crate::machine::Home;
use crate::model::CallId;
use crate::service::diff::DiffRequest;
use crate::service::watch::Watch;
use crate::store::CallState;
use crate::view::log_tail::Tail;
use crate::view::pages;

/// How often the event stream looks for a change.
const POLL_INTERVAL: Duration = Duration::from_millis(400);
const MAX_DIFF_BYTES: usize = 1 << 20;

/// An error response. Its body is `{"error": message}`.
pub struct Refusal {
    status: StatusCode,
    message: String,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { status, message }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, Json(json!({ "error": self.message }))).into_response()
    }
}

/// All that a request can get wrong is to name a run, a phase or a call that is not there.
impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error.category {
            Category::Usage => StatusCode::NOT_FOUND,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error.to_string())
    }
}

type Reply<T> = Result<Json<T>, Refusal>;

#[derive(Clone)]
struct Backend {
    reader: ReaderHandle,
    service: BackgroundService,
}

/// The query parameters of all routes. Each route uses those that it needs.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    /// Whether to list the runs of every project.
    all: bool,
    run: Option<String>,
    phase: Option<String>,
    /// Counts back from the end of a long list.
    page: usize,
}

type PageOfRun = fn(&Watch, &Home, Options) -> Result<Value>;

pub fn all(reader: ReaderHandle, service: BackgroundService, guard: Guard) -> Router {
    let get_page = |page: PageOfRun| {
        get(move |backend, run, options| page_of_run(page, backend, run, options))
    };
    Router::new()
        .route("/api/runs", get(list))
        .route("/api/surroundings", get(surroundings))
        .route("/api/harnesses", get(harnesses))
        .route("/api/events", get(events))
        .route("/api/runs/{run}", get_page(board))
        .route("/api/runs/{run}/phase", get_page(phase))
        .route("/api/runs/{run}/calls", get_page(calls))
        .route("/api/runs/{run}/reviews", get_page(reviews))
        .route("/api/runs/{run}/tasks", get_page(tasks))
        .route("/api/runs/{run}/calls/{call}", get(call))
        .route("/api/runs/{run}/calls/{call}/output", get(output))
        .route("/api/runs/{run}/diff", get(diff))
        .route("/api/runs/{run}/actions", post(act))
        .fallback(get(page_file))
        .with_state(Backend { reader, service })
        .layer(middleware::from_fn_with_state(
            Arc::new(guard),
            guard::check,
        ))
}

async fn page_file(uri: Uri) -> Response {
    match page_files::at(uri.path()) {
        Some(file) => ([(CONTENT_TYPE, file.content_type)], file.text).into_response(),
        None => {
            Refusal::new(StatusCode::NOT_FOUND, "there is nothing at this address").into_response()
        }
    }
}

async fn list(State(backend): State<Backend>, Query(options): Query<Options>) -> Reply<Value> {
    let runs = backend
        .reader
        .read(move |reader| reader.list_as_json(options.all));
    Ok(Json(runs.await?))
}

async fn surroundings(State(backend): State<Backend>) -> Reply<Surroundings> {
    let surroundings = backend.reader.read(|reader| reader.surroundings());
    Ok(Json(surroundings.await?))
}

async fn harnesses(State(backend): State<Backend>) -> Reply<Vec<pages::HarnessCard>> {
    let harnesses = backend.reader.read(|reader| reader.harnesses());
    Ok(Json(harnesses.await?))
}

/// An event says only that something has changed. Each stream starts with one, so a reconnect
/// misses nothing.
async fn events(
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

async fn page_of_run(
    page: PageOfRun,
    State(backend): State<Backend>,
    Path(run): Path<String>,
    Query(options): Query<Options>,
) -> Reply<Value> {
    let read = move |watch: &Watch, home: &Home| page(watch, home, options);
    Ok(Json(backend.reader.read_run(run, read).await?))
}

fn board(watch: &Watch, home: &Home, _: Options) -> Result<Value> {
    Ok(json!(watch.board(home)))
}

fn phase(watch: &Watch, home: &Home, options: Options) -> Result<Value> {
    match pages::phase(
        &watch.scene(home),
        &watch.swarms(),
        &options.phase.unwrap_or_default(),
    ) {
        Some(page) => Ok(json!(page)),
        None => Err(Error::usage("the run has no such phase")),
    }
}

fn calls(watch: &Watch, home: &Home, options: Options) -> Result<Value> {
    let phase = options.phase.as_deref();
    Ok(json!(pages::calls(&watch.scene(home), phase, options.page)))
}

fn reviews(watch: &Watch, home: &Home, options: Options) -> Result<Value> {
    Ok(json!(pages::panels(&watch.scene(home), options.page)))
}

fn tasks(watch: &Watch, _: &Home, _: Options) -> Result<Value> {
    Ok(json!(pages::task_boards(&watch.state, &watch.swarms())))
}

fn find_call(watch: &Watch, id: CallId) -> Result<&CallState> {
    let call = watch.state.calls.get(&id);
    call.ok_or_else(|| Error::usage(format!("run {} has no call {id}", watch.state.id)))
}

async fn call(
    State(backend): State<Backend>,
    Path((run, id)): Path<(String, CallId)>,
) -> Reply<pages::CallPage> {
    let read = move |watch: &Watch, home: &Home| {
        Ok(pages::call(&watch.scene(home), find_call(watch, id)?))
    };
    Ok(Json(backend.reader.read_run(run, read).await?))
}

/// The part of a call's output that the page has not seen.
#[derive(Serialize)]
struct Output {
    text: String,
    /// The page sends this back with its next request, to get what follows.
    tail: Tail,
}

async fn output(
    State(backend): State<Backend>,
    Path((run, id)): Path<(String, CallId)>,
    Query(mut tail): Query<Tail>,
) -> Reply<Output> {
    let output = backend.reader.read_run(run, move |watch, home| {
        let dir = CallDir(home.call(&watch.state.id, id));
        let text = tail.read_on(find_call(watch, id)?, &dir);
        Ok(Output { text, tail })
    });
    Ok(Json(output.await?))
}

#[derive(Serialize)]
struct Diff {
    text: String,
    /// False if the diff was cut off at [`MAX_DIFF_BYTES`].
    is_whole: bool,
}

async fn diff(
    State(backend): State<Backend>,
    Path(run): Path<String>,
    Query(options): Query<Options>,
) -> Reply<Diff> {
    let request = DiffRequest {
        run: Some(run),
        phase: options.phase,
    };
    let diff = backend.service.call(async move |service| {
        let changes = service.changes(&request).await?;
        let diff = changes.repo.diff(&changes.range, MAX_DIFF_BYTES).await?;
        Ok(Diff {
            text: text::printable(&diff.text).into_owned(),
            is_whole: diff.is_whole,
        })
    });
    Ok(Json(diff.await?))
}

/// A run that is not there gives 404, and an action that cannot be done gives 409.
async fn act(
    State(backend): State<Backend>,
    Path(run): Path<String>,
    Json(action): Json<Action>,
) -> Reply<Value> {
    let read_id = |watch: &Watch, _: &Home| Ok(watch.state.id.clone());
    let id = backend.reader.read_run(run, read_id).await?;
    match backend.service.perform(id, action).await {
        Ok(message) => Ok(Json(json!({ "message": message }))),
        Err(why) => Err(Refusal::new(StatusCode::CONFLICT, why)),
    }
}
