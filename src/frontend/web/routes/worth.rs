//! The figures across runs, and the results of evals.

use axum::extract::{Query, State};
use axum::routing::get;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};

use super::{Backend, Reply};
use crate::service::stats::StatsRequest;
use crate::view::chart::Chart;
use crate::view::eval::{EvalPage, EvalResults};
use crate::view::stats::GroupedBy;

pub fn routes() -> Router<Backend> {
    Router::new()
        .route("/api/stats", get(stats))
        .route("/api/evals", get(evals))
}

#[derive(Serialize)]
struct Figures<T> {
    figures: T,
    /// A sentence about each thing that had to be left out.
    notices: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    by: GroupedBy,
    all: bool,
}

async fn stats(
    State(backend): State<Backend>,
    Query(options): Query<Options>,
) -> Reply<Figures<Chart>> {
    let request = StatsRequest {
        by: options.by,
        since: None,
        is_of_all_projects: options.all,
    };
    let stats = backend
        .service
        .call(async move |service| service.stats(&request).await);
    let (stats, notices) = stats.await?;
    let figures = stats.chart();
    Ok(Json(Figures { figures, notices }))
}

async fn evals(State(backend): State<Backend>) -> Reply<Figures<Vec<EvalPage>>> {
    let evals = backend
        .service
        .call(async |service| Ok(service.all_eval_results()));
    let (results, errors) = evals.await?;
    Ok(Json(Figures {
        figures: results.iter().map(EvalResults::page).collect(),
        notices: errors.iter().map(ToString::to_string).collect(),
    }))
}
