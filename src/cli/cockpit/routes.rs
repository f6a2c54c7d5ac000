//! The cockpit's addresses.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{StatusCode, Uri};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::stream;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::desk::Handle;
use super::guard::{self, Guard};
use crate::cli::action::{self, Action};
use crate::cli::watch::Watch;
use crate::error::{Cause, Error, Result};
use crate::git::{Range, Repo};
use crate::keeper::CallDir;
use crate::runner::CallId;
use crate::store::CallState;
use crate::text;
use crate::ui::logs::Tail;
use crate::ui::web;

const LOOK_EVERY: Duration = Duration::from_millis(400);
const MAX_DIFF_BYTES: usize = 1 << 20;

pub struct Refusal(pub StatusCode, pub String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = if error.cause == Cause::Usage {
            StatusCode::NOT_FOUND
        } else {
            StatusCode::INTERNAL_SERVER_ERROR
        };
        Self(status, error.to_string())
    }
}

type Reply<T> = Result<Json<T>, Refusal>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    all: bool,
    run: Option<String>,
    phase: Option<String>,
    page: usize,
}

pub fn all(desk: Handle, guard: Guard) -> Router {
    let of_run = |view: fn(&Watch, &crate::machine::Home, Options) -> Result<Value>| {
        get(
            async move |State(desk): State<Handle>,
                        Path(run): Path<String>,
                        Query(options): Query<Options>|
                        -> Reply<Value> {
                Ok(Json(
                    desk.look(run, move |watch, home| view(watch, home, options))
                        .await?,
                ))
            },
        )
    };
    Router::new()
        .route("/api/runs", get(list))
        .route("/api/surroundings", get(surroundings))
        .route("/api/harnesses", get(harnesses))
        .route("/api/events", get(events))
        .route(
            "/api/runs/{run}",
            of_run(|watch, home, _| Ok(json!(watch.board(home)))),
        )
        .route(
            "/api/runs/{run}/phase",
            of_run(|watch, home, options| {
                let page = web::phase(&watch.scene(home), &options.phase.unwrap_or_default());
                Ok(json!(page.ok_or_else(|| Error::usage(
                    "the run has no such phase"
                ))?))
            }),
        )
        .route(
            "/api/runs/{run}/calls",
            of_run(|watch, _, options| {
                Ok(json!(web::calls(
                    &watch.state,
                    options.phase.as_deref(),
                    options.page
                )))
            }),
        )
        .route(
            "/api/runs/{run}/reviews",
            of_run(|watch, _, options| Ok(json!(web::panels(&watch.state, options.page)))),
        )
        .route(
            "/api/runs/{run}/tasks",
            of_run(|watch, _, _| Ok(json!(web::task_boards(&watch.state)))),
        )
        .route("/api/runs/{run}/calls/{call}", get(call))
        .route("/api/runs/{run}/calls/{call}/output", get(output))
        .route("/api/runs/{run}/diff", get(diff))
        .route("/api/runs/{run}/actions", post(act))
        .fallback(get(page))
        .with_state(desk)
        .layer(axum::middleware::from_fn_with_state(
            Arc::new(guard),
            guard::check,
        ))
}

async fn page(uri: Uri) -> Response {
    match web::file(uri.path()) {
        Some((kind, text)) => ([(CONTENT_TYPE, kind)], text).into_response(),
        None => Refusal(
            StatusCode::NOT_FOUND,
            "there is nothing at this address".to_owned(),
        )
        .into_response(),
    }
}

async fn list(State(desk): State<Handle>, Query(options): Query<Options>) -> Reply<Value> {
    Ok(Json(desk.ask(move |desk| desk.list(options.all)).await?))
}

async fn surroundings(State(desk): State<Handle>) -> Reply<Value> {
    Ok(Json(desk.ask(|desk| Ok(desk.surroundings())).await?))
}

async fn harnesses(State(desk): State<Handle>) -> Reply<Vec<web::HarnessCard>> {
    Ok(Json(desk.ask(|desk| desk.harnesses()).await?))
}

/// An event says only that something has changed, and each stream starts with one, so a reconnect misses nothing.
async fn events(State(desk): State<Handle>, Query(options): Query<Options>) -> impl IntoResponse {
    let changes = stream::unfold(None, move |last| {
        let (desk, run) = (desk.clone(), options.run.clone());
        async move {
            loop {
                if last.is_some() {
                    tokio::time::sleep(LOOK_EVERY).await;
                }
                let run = run.clone();
                let pulse = desk
                    .ask(move |desk| desk.pulse(run.as_deref()))
                    .await
                    .ok()?;
                if last.as_ref() != Some(&pulse) {
                    let event = Event::default()
                        .id(pulse.as_str())
                        .retry(Duration::from_secs(1))
                        .data("changed");
                    return Some((Ok::<_, Infallible>(event), Some(pulse)));
                }
            }
        }
    });
    Sse::new(changes).keep_alive(KeepAlive::default())
}

fn find_call(watch: &Watch, id: CallId) -> Result<&CallState> {
    watch
        .state
        .calls
        .get(&id)
        .ok_or_else(|| Error::usage(format!("run {} has no call {id}", watch.state.id)))
}

async fn call(
    State(desk): State<Handle>,
    Path((run, id)): Path<(String, CallId)>,
) -> Reply<web::CallPage> {
    Ok(Json(
        desk.look(run, move |watch, _| Ok(web::call(find_call(watch, id)?)))
            .await?,
    ))
}

#[derive(Serialize)]
struct Output {
    text: String,
    /// Where to go on from.
    tail: Tail,
}

async fn output(
    State(desk): State<Handle>,
    Path((run, id)): Path<(String, CallId)>,
    Query(mut tail): Query<Tail>,
) -> Reply<Output> {
    let read = desk.look(run, move |watch, home| {
        let text = tail.read_on(
            find_call(watch, id)?,
            &CallDir(home.call(&watch.state.id, id)),
        );
        Ok(Output { text, tail })
    });
    Ok(Json(read.await?))
}

#[derive(Serialize)]
struct Diff {
    text: String,
    is_whole: bool,
}

async fn diff(
    State(desk): State<Handle>,
    Path(run): Path<String>,
    Query(options): Query<Options>,
) -> Reply<Diff> {
    let (id, project) = desk
        .look(run, |watch, _| {
            Ok((watch.state.id.clone(), watch.state.origin.project.clone()))
        })
        .await?;
    let command_line = ["diff".to_owned(), id, "--json".to_owned()]
        .into_iter()
        .chain(options.phase.map(|phase| format!("--phase={phase}")));
    let printed = action::output_of(command_line.collect())
        .await
        .map_err(Error::usage)?;
    let range: Range =
        serde_json::from_str(&printed).map_err(|error| Error::new(error.to_string()))?;
    let repo = Repo::discover(&project)
        .await?
        .ok_or_else(|| Error::usage("the run's repository is gone"))?;
    let diff = repo.diff(&range, MAX_DIFF_BYTES).await?;
    Ok(Json(Diff {
        text: text::printable(&diff.text).into_owned(),
        is_whole: diff.is_whole,
    }))
}

async fn act(
    State(desk): State<Handle>,
    Path(run): Path<String>,
    Json(action): Json<Action>,
) -> Reply<Value> {
    let refuse = |why| Refusal(StatusCode::CONFLICT, why);
    let command_line = desk
        .look(run, move |watch, _| Ok(action.command_line(&watch.state)))
        .await?
        .map_err(refuse)?;
    Ok(Json(
        json!({ "message": action::perform(command_line).await.map_err(refuse)? }),
    ))
}
