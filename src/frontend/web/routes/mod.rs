//! The cockpit's addresses. Each file of this folder has the handlers of one subject.

mod changes;
mod events;
mod one_run;
mod starting;
mod worth;

use std::sync::Arc;

use axum::extract::rejection::JsonRejection;
use axum::extract::{Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, middleware};
use serde::Deserialize;
use serde_json::{Value, json};

use super::guard::{self, Guard};
use super::page_files;
use super::run_reader::{ReaderHandle, Surroundings};
use crate::base::error::{Category, Error};
use crate::base::text;
use crate::frontend::action::BackgroundService;
use crate::service::{RunError, Service};
use crate::view::pages::{HarnessCard, RunFilter, RunList};

/// An error response. Its body is `{"error": message}`.
pub struct Refusal {
    status: StatusCode,
    message: String,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let message = text::printable(&message.into()).into_owned();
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

impl From<JsonRejection> for Refusal {
    fn from(rejection: JsonRejection) -> Self {
        match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                Self::new(status, "that is over the limit of 2 MB")
            }
            status => Self::new(status, rejection.body_text()),
        }
    }
}

type Reply<T> = Result<Json<T>, Refusal>;

/// A request's JSON, which a handler takes in this form so that it can say why it is refused.
type Body<T> = Result<Json<T>, JsonRejection>;

#[derive(Clone)]
struct Backend {
    reader: ReaderHandle,
    service: BackgroundService,
}

impl Backend {
    /// Calls the service for something that it may refuse, which gives 409 with its reason.
    async fn attempt<T, F>(&self, operation: F) -> Reply<T>
    where
        T: Send + 'static,
        F: AsyncFnOnce(&Service) -> Result<T, RunError> + Send + 'static,
    {
        let result = self
            .service
            .call(async |service| Ok(operation(service).await?));
        let refuse = |error: Error| Refusal::new(StatusCode::CONFLICT, error.to_string());
        result.await.map(Json).map_err(refuse)
    }
}

pub fn all(reader: ReaderHandle, service: BackgroundService, guard: Guard) -> Router {
    Router::new()
        .route("/api/runs", get(list_as_json))
        .route("/api/list", get(list))
        .route("/api/surroundings", get(surroundings))
        .route("/api/harnesses", get(harnesses))
        .route("/api/events", get(events::stream))
        .merge(one_run::routes())
        .merge(changes::routes())
        .merge(starting::routes())
        .merge(worth::routes())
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

#[derive(Default, Deserialize)]
#[serde(default)]
struct Projects {
    /// Whether the runs of every project count.
    all: bool,
}

async fn list_as_json(
    State(backend): State<Backend>,
    Query(projects): Query<Projects>,
) -> Reply<Value> {
    let runs = backend
        .reader
        .read(move |reader| reader.list_as_json(projects.all));
    Ok(Json(runs.await?))
}

async fn list(
    State(backend): State<Backend>,
    Query(projects): Query<Projects>,
    Query(filter): Query<RunFilter>,
) -> Reply<RunList> {
    let runs = backend
        .reader
        .read(move |reader| reader.list(projects.all, &filter));
    Ok(Json(runs.await?))
}

async fn surroundings(State(backend): State<Backend>) -> Reply<Surroundings> {
    let surroundings = backend.reader.read(|reader| reader.surroundings());
    Ok(Json(surroundings.await?))
}

async fn harnesses(State(backend): State<Backend>) -> Reply<Vec<HarnessCard>> {
    let harnesses = backend.reader.read(|reader| reader.harnesses());
    Ok(Json(harnesses.await?))
}
