//! Starting a run: the workflows to choose from, the form of one, its dry run, and the start.

use axum::extract::{Query, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Backend, Body, Reply};
use crate::base::error::Result;
use crate::base::text;
use crate::frontend::action::Overrides;
use crate::service::Service;
use crate::service::host::DEFAULT_STARTUP_TIMEOUT;
use crate::service::start::StartRequest;
use crate::view::pages::StartForm;

pub fn routes() -> Router<Backend> {
    Router::new()
        .route("/api/workflows", get(workflows))
        .route("/api/workflows/form", get(form))
        .route("/api/workflows/dry-run", post(dry_run))
        .route("/api/workflows/start", post(start))
}

async fn workflows(State(backend): State<Backend>) -> Reply<Vec<String>> {
    let names = backend.attempt(async |service| Ok(service.catalogue().into_keys().collect()));
    names.await
}

#[derive(Deserialize)]
struct Choice {
    workflow: String,
}

async fn form(State(backend): State<Backend>, Query(choice): Query<Choice>) -> Reply<StartForm> {
    let form = backend.attempt(async move |service| service.start_form(&choice.workflow).await);
    form.await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FilledForm {
    workflow: String,
    /// A field that is left empty gives the input its default.
    #[serde(default)]
    inputs: IndexMap<String, String>,
    #[serde(default)]
    overrides: Overrides,
}

impl FilledForm {
    fn into_request(mut self, service: &Service) -> Result<StartRequest> {
        self.inputs.retain(|_, value| !value.is_empty());
        Ok(StartRequest {
            workflow: service.choose_from_catalogue(&self.workflow)?,
            inputs: self.inputs.into_iter().collect(),
            agents: self.overrides.agents(),
            spending: self.overrides.spending()?,
            ..StartRequest::default()
        })
    }
}

#[derive(Serialize)]
struct ShownDryRun {
    /// What `flow run --dry-run` prints.
    text: String,
    notices: Vec<String>,
}

async fn dry_run(State(backend): State<Backend>, form: Body<FilledForm>) -> Reply<ShownDryRun> {
    let Json(form) = form?;
    let shown = backend.attempt(async |service| {
        let dry_run = service.dry_run(&form.into_request(service)?).await?;
        let notices = dry_run.notices.iter();
        Ok(ShownDryRun {
            text: console::strip_ansi_codes(&dry_run.preview.text()).into_owned(),
            notices: notices.map(|it| text::printable(it).into_owned()).collect(),
        })
    });
    shown.await
}

#[derive(Serialize)]
struct Started {
    id: String,
}

async fn start(State(backend): State<Backend>, form: Body<FilledForm>) -> Reply<Started> {
    let Json(form) = form?;
    let started = backend.attempt(async |service| {
        let run = service.start(&form.into_request(service)?).await?;
        let id = run.detach(DEFAULT_STARTUP_TIMEOUT).await?.id;
        Ok(Started { id })
    });
    started.await
}
