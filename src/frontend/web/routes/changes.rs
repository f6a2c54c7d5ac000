//! A run's changes: as one patch, or file by file.

use axum::extract::{Path, Query, State};
use axum::routing::get;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};

use super::{Backend, Reply};
use crate::base::text;
use crate::service::diff::{DiffRequest, FileRequest, ReviewScope};
use crate::view::pages::FileLines;
use crate::view::pages::changes::ChangesPage;

const MAX_DIFF_BYTES: usize = 1 << 20;

pub fn routes() -> Router<Backend> {
    Router::new()
        .route("/api/runs/{run}/diff", get(diff))
        .route("/api/runs/{run}/changes", get(changes))
        .route("/api/runs/{run}/changes/file", get(file))
}

async fn changes(
    State(backend): State<Backend>,
    Path(run): Path<String>,
    Query(scope): Query<ReviewScope>,
) -> Reply<ChangesPage> {
    let page = backend
        .service
        .call(async move |service| service.changes_to_review(&run, &scope).await);
    Ok(Json(page.await?))
}

async fn file(
    State(backend): State<Backend>,
    Path(run): Path<String>,
    Query(request): Query<FileRequest>,
) -> Reply<FileLines> {
    let lines = backend
        .service
        .call(async move |service| service.lines_of_file(&run, request).await);
    Ok(Json(lines.await?))
}

#[derive(Deserialize)]
struct Options {
    phase: Option<String>,
}

#[derive(Serialize)]
struct Diff {
    text: String,
    /// False if the diff was cut off at [`MAX_DIFF_BYTES`].
    is_whole: bool,
}

/// The page does not use this. It is for scripts.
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
