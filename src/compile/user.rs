//! Checks the user's config file.

use std::path::Path;

use super::{agents, read, settings};
use crate::harness::Registry;
use crate::machine::{MachineCaps, default_agent_cap};
use crate::workflow::config::{Config, Temporal};
use crate::workflow::diagnostic::Diagnostics;
use crate::workflow::document::Document;
use crate::workflow::files::Files;

/// The user's config file, and the harnesses that it gives on top of the built-in ones.
pub struct UserSettings {
    pub(super) document: Option<Document<Config>>,
    pub harnesses: Registry,
}

impl UserSettings {
    pub fn load(path: Option<&Path>, diagnostics: &mut Diagnostics) -> Self {
        let source = path.and_then(|path| read(path, &mut Files::default(), diagnostics));
        let document: Option<Document<Config>> =
            source.and_then(|source| Document::load(source, diagnostics));
        let mut harnesses = Registry::built_in();
        if let Some(document) = &document {
            harnesses.add_layer(
                &document.value.harnesses,
                document.at().key("harnesses"),
                diagnostics,
            );
            settings::check_harness_caps(document.at(), &harnesses, diagnostics);
            if let Some(order) = &document.value.auto {
                let at = document.at().key("auto");
                let models = order.0.iter().enumerate().filter_map(|(index, text)| {
                    agents::parse_model(
                        text,
                        at.item(index).place().into(),
                        &harnesses,
                        &[],
                        diagnostics,
                    )
                });
                harnesses.auto = models.filter(|model| !model.is_auto()).collect();
            }
        }
        Self {
            document,
            harnesses,
        }
    }

    pub fn temporal(&self) -> Option<&Temporal> {
        self.document.as_ref()?.value.temporal.as_ref()
    }

    pub fn machine_caps(&self) -> MachineCaps {
        let written = self
            .document
            .as_ref()
            .map(|config| config.value.concurrency.clone())
            .unwrap_or_default();
        MachineCaps {
            total: written.total.unwrap_or_else(default_agent_cap),
            per_harness: written.per_harness,
        }
    }
}
