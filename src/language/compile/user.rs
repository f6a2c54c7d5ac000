//! Loads and checks the user's config file.

use std::path::Path;

use super::model_string::parse_model;
use super::sandbox::turn_on_if_asked;
use super::{forges, read, settings};
use crate::harness::Registry;
use crate::language::plan::ForgeSite;
use crate::language::workflow::config::{Config, MachineConcurrency, Temporal};
use crate::loading::diagnostic::Diagnostics;
use crate::loading::document::Document;
use crate::loading::files::Files;
use crate::loading::node::At;
use crate::machine::{MachineCaps, default_agent_cap};
use crate::model::{Model, SandboxSettings};

/// The user's config file, and the harnesses that it gives on top of the built-in ones.
pub struct UserSettings {
    pub(super) document: Option<Document<Config>>,
    pub harnesses: Registry,
    /// None unless the config asks for the sandbox.
    pub sandbox: Option<SandboxSettings>,
    pub forges: Vec<ForgeSite>,
}

impl UserSettings {
    /// Loads the config file at `path`. With no path, the settings are flow's defaults.
    pub fn load(path: Option<&Path>, diagnostics: &mut Diagnostics) -> Self {
        let source = path.and_then(|path| read(path, &mut Files::default(), diagnostics));
        let document = source.and_then(|source| Document::<Config>::load(source, diagnostics));
        let mut harnesses = Registry::built_in();
        let mut sandbox = None;
        let mut forges = Vec::new();
        if let Some(document) = &document {
            let config = &document.value;
            let root = document.at();
            harnesses.add_layer(&config.harnesses, root.key("harnesses"), diagnostics);
            settings::check_harness_caps(root, &harnesses, diagnostics);
            if let Some(written) = &config.sandbox {
                turn_on_if_asked(&mut sandbox, written, root.key("sandbox"), diagnostics);
            }
            forges = forges::compile(&config.forges, root.key("forges"), diagnostics);
            if let Some(auto) = &config.auto {
                harnesses.auto = auto_models(&auto.0, root.key("auto"), &harnesses, diagnostics);
            }
        }
        Self {
            document,
            harnesses,
            sandbox,
            forges,
        }
    }

    pub fn temporal(&self) -> Option<&Temporal> {
        self.document.as_ref()?.value.temporal.as_ref()
    }

    pub fn machine_caps(&self) -> MachineCaps {
        let written = match &self.document {
            Some(config) => config.value.concurrency.clone(),
            None => MachineConcurrency::default(),
        };
        MachineCaps {
            total: written.total.unwrap_or_else(default_agent_cap),
            per_harness: written.per_harness,
        }
    }
}

/// Parses the models that `auto` tries. `auto` itself is left out.
fn auto_models(
    written: &[String],
    at: At,
    harnesses: &Registry,
    diagnostics: &mut Diagnostics,
) -> Vec<Model> {
    let mut models = Vec::new();
    for (index, text) in written.iter().enumerate() {
        let place = Some(at.item(index).place());
        if let Some(model) = parse_model(text, place, harnesses, &[], diagnostics)
            && !model.is_auto()
        {
            models.push(model);
        }
    }
    models
}
