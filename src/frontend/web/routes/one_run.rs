//! The views of one run, and the actions on it.

use axum::extract::{Path, Query, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Backend, Body, Reply};
use crate::base::error::{Error, Result};
use crate::exec::keeper::CallDir;
use crate::frontend::action::Action;
use crate::machine::Home;
use crate::model::CallId;
use crate::service::watch::Watch;
use crate::store::CallState;
use crate::view::feed::FeedItem;
use crate::view::log_tail::Tail;
use crate::view::markdown;
use crate::view::pages::{self, Page};
use crate::view::report::Report;

/// Each view uses those that it needs.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    phase: Option<String>,
    /// Counts back from the end of a long list.
    page: usize,
}

type PageOfRun = fn(&Watch, &Home, Options) -> Result<Value>;

pub fn routes() -> Router<Backend> {
    let get_page = |page: PageOfRun| {
        get(move |backend, run, options| page_of_run(page, backend, run, options))
    };
    Router::new()
        .route("/api/runs/{run}", get_page(board))
        .route("/api/runs/{run}/values", get_page(values))
        .route("/api/runs/{run}/phase", get_page(phase))
        .route("/api/runs/{run}/calls", get_page(calls))
        .route("/api/runs/{run}/reviews", get_page(reviews))
        .route("/api/runs/{run}/tasks", get_page(tasks))
        .route("/api/runs/{run}/report", get_page(report))
        .route("/api/runs/{run}/messages", get(messages))
        .route("/api/runs/{run}/agents", get(agents))
        .route("/api/runs/{run}/calls/{call}", get(call))
        .route("/api/runs/{run}/calls/{call}/output", get(output))
        .route(
            "/api/runs/{run}/calls/{call}/conversation",
            get(conversation),
        )
        .route("/api/runs/{run}/actions", post(act))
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
    Ok(json!(pages::run(&watch.scene(home), watch.board(home))))
}

fn values(watch: &Watch, _: &Home, _: Options) -> Result<Value> {
    Ok(json!(pages::values(&watch.state)))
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

fn report(watch: &Watch, _: &Home, _: Options) -> Result<Value> {
    let report = Report::of(&watch.state, watch.status);
    Ok(json!(markdown::parse(&report.markdown())))
}

async fn messages(
    State(backend): State<Backend>,
    Path(run): Path<String>,
    Query(options): Query<Options>,
) -> Reply<Page<FeedItem>> {
    let page = backend
        .reader
        .read(move |reader| reader.messages(&run, options.page));
    Ok(Json(page.await?))
}

async fn agents(State(backend): State<Backend>, Path(run): Path<String>) -> Reply<Vec<String>> {
    let names = backend
        .service
        .call(async move |service| service.rebindable_names(&run).await);
    Ok(Json(names.await?))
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

async fn conversation(
    State(backend): State<Backend>,
    Path((run, id)): Path<(String, CallId)>,
) -> Reply<Vec<pages::Entry>> {
    let entries = backend.reader.read_run(run, move |watch, home| {
        let dir = watch.scene(home).call_dir(find_call(watch, id)?);
        Ok(pages::conversation(
            &dir,
            watch.state.run_spec.mock.is_some(),
        ))
    });
    Ok(Json(entries.await?))
}

/// A run that is not there gives 404, and an action that cannot be done gives 409.
async fn act(
    State(backend): State<Backend>,
    Path(run): Path<String>,
    action: Body<Action>,
) -> Reply<Value> {
    let Json(action) = action?;
    let read_id = |watch: &Watch, _: &Home| Ok(watch.state.id.clone());
    let id = backend.reader.read_run(run, read_id).await?;
    let done = backend.attempt(async |service| {
        let message = action.perform(service, id).await?;
        Ok(json!({ "message": message }))
    });
    done.await
}
