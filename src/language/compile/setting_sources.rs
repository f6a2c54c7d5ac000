//! Lists a run's settings with the file that each comes from, for `--dry-run`.

use super::Compiler;
use super::layers::Layers;
use super::project_check::{self, CHECK_INPUT};
use crate::base::text;
use crate::language::plan::Setting;
use crate::loading::built_in;
use crate::loading::node::At;

/// The top-level keys under which each key is taken from one file.
const SECTIONS: [&str; 5] = ["workspace", "env", "agents", "budget", "concurrency"];

impl Compiler<'_> {
    /// `land_layers` are the files that `land` is taken from.
    pub(super) fn setting_sources(&self, land_layers: &Layers) -> Vec<Setting> {
        let mut settings = self.settings_of_project_check();
        for section in SECTIONS {
            add_section(section, &self.layers(), &mut settings);
        }
        for layer in self.layers().iter() {
            if let Some(at) = layer.root.get("secrets") {
                settings.push(setting_at("secrets".to_owned(), at));
            }
            for (key, at) in layer.entries("guard") {
                let is_joined_list = key != "max_file_size";
                let key = format!("guard.{key}");
                if is_joined_list {
                    settings.push(setting_at(key, at));
                } else {
                    add_if_new(key, at, &mut settings);
                }
            }
        }
        add_section("land", land_layers, &mut settings);
        if let Some(agents) = self.config.and_then(|config| config.at().get("agents")) {
            for name in agents.keys() {
                add_if_new(format!("agents.{name}"), agents.key(name), &mut settings);
            }
        }
        settings
    }

    fn settings_of_project_check(&self) -> Vec<Setting> {
        let mut settings = Vec::new();
        let Some(check) = self.project_file.and_then(|file| file.at().get("check")) else {
            return settings;
        };
        let is_overridden = self.workflow.value.inputs.0.contains_key(CHECK_INPUT)
            && !project_check::takes_it(&self.workflow.value);
        let has_command = check.get("run").is_some() || check.node.map().is_none();
        if has_command && !is_overridden {
            add_if_new("check".to_owned(), check.key("run"), &mut settings);
        }
        for key in check.keys().filter(|key| *key != "run") {
            add_if_new(format!("check.{key}"), check.key(key), &mut settings);
        }
        settings
    }
}

fn add_section(section: &str, layers: &Layers, settings: &mut Vec<Setting>) {
    for layer in layers.iter() {
        for (key, at) in layer.entries(section) {
            add_if_new(format!("{section}.{key}"), at, settings);
        }
    }
}

/// Adds the setting at `at`, unless a file that takes precedence has already given its key.
fn add_if_new(key: String, at: At, settings: &mut Vec<Setting>) {
    if settings.iter().all(|setting| setting.key != key) {
        settings.push(setting_at(key, at));
    }
}

fn setting_at(key: String, at: At) -> Setting {
    let source = match built_in::text(&at.source.path) {
        Some(_) => "the built-in workflow".to_owned(),
        None => at.source.name.clone(),
    };
    let value = text::show(&at.to_json_as_spelt()).into_owned();
    Setting { key, value, source }
}
