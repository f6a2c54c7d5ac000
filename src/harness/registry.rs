//! The harnesses that are known, by name. They are defined in layers: the built-in ones, then the
//! user's config, then each workflow.

use std::path::PathBuf;
use std::rc::Rc;

use indexmap::IndexMap;

use super::definition::{Harness, Layer};
use super::resolve::resolve_layer;
use super::written::Harnesses;
use crate::loading::diagnostic::Diagnostics;
use crate::loading::node::{At, Node};
use crate::loading::source::Source;
use crate::model::Model;

#[derive(Clone, Debug, Default)]
pub struct Registry {
    harnesses: IndexMap<String, Rc<Harness>>,
    /// What `auto` tries, in order.
    pub auto: Vec<Model>,
    /// The layers that workflows have added, outermost first.
    layers: Vec<Rc<Layer>>,
}

/// The contents of `builtin.yaml`.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct BuiltInFile {
    harnesses: Harnesses,
}

thread_local! {
    static BUILT_IN: Registry = Registry::parse_built_in();
}

impl Registry {
    /// The harnesses of `builtin.yaml`, which is parsed only once.
    pub fn built_in() -> Self {
        BUILT_IN.with(Self::clone)
    }

    fn parse_built_in() -> Self {
        let text = include_str!("builtin.yaml").to_owned();
        let root: Node = serde_saphyr::from_str(&text).expect("the built-in harnesses parse");
        let config: BuiltInFile =
            serde_json::from_value(root.to_json()).expect("the built-in harnesses are valid");
        let source = Rc::new(Source {
            name: "built in".to_owned(),
            path: PathBuf::new(),
            text,
        });
        let mut registry = Self::default();
        registry.add_layer(
            &config.harnesses,
            At::root(&source, &root).key("harnesses"),
            &mut Diagnostics::default(),
        );
        registry.auto = registry
            .all()
            .filter(|harness| harness.has_tools())
            .map(|harness| Model {
                harness: harness.name.clone(),
                ..Model::auto()
            })
            .collect();
        registry
    }

    pub fn get(&self, name: &str) -> Option<&Rc<Harness>> {
        self.harnesses.get(name)
    }

    /// Adds the harness of a called workflow, and returns the name that it gets here: its own name,
    /// with a number if that is taken.
    pub fn adopt(&mut self, harness: &Rc<Harness>) -> String {
        let mut name = harness.name.clone();
        let mut number = 1;
        while self.harnesses.contains_key(&name) {
            number += 1;
            name = format!("{}_{number}", harness.name);
        }
        self.harnesses.insert(name.clone(), harness.clone());
        name
    }

    /// The vendor behind a model.
    pub fn lineage(&self, model: &Model) -> String {
        match self.get(&model.harness) {
            Some(harness) => harness.lineage(model),
            None => model.harness.clone(),
        }
    }

    /// The model that `auto` stands for when none is in a cool-down.
    pub fn first_installed(&self) -> Option<&Model> {
        self.installed_auto().next()
    }

    /// The models that `auto` may be on this machine, in order of preference.
    pub fn installed_auto(&self) -> impl Iterator<Item = &Model> {
        self.auto.iter().filter(|model| {
            self.get(&model.harness)
                .is_some_and(|harness| harness.locate().is_some())
        })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.harnesses.keys().map(String::as_str)
    }

    /// The variable that holds the API key, for each harness that has one.
    pub fn api_key_variables(&self) -> impl Iterator<Item = String> {
        self.all().filter_map(|harness| harness.api_key_env.clone())
    }

    pub fn all(&self) -> impl Iterator<Item = &Rc<Harness>> {
        self.harnesses.values()
    }

    /// Puts a harness under a name that may not be its own.
    #[cfg(feature = "temporal")]
    pub fn insert(&mut self, name: &str, harness: Rc<Harness>) {
        self.harnesses.insert(name.to_owned(), harness);
    }

    /// As [`Self::add_layer`], and also keeps the layer as written, so that runners can be sent it.
    pub fn add_workflows_layer(
        &mut self,
        layer: &Harnesses,
        at: At,
        diagnostics: &mut Diagnostics,
    ) {
        self.layers.push(Rc::new(Layer {
            dir: at.source.dir().to_owned(),
            written: at.to_json_as_spelt(),
        }));
        self.add_layer(layer, at, diagnostics);
    }

    /// Adds the harnesses that one file defines, over any of the same names.
    pub fn add_layer(&mut self, layer: &Harnesses, at: At, diagnostics: &mut Diagnostics) {
        let mut harnesses = resolve_layer(self, layer, at, diagnostics);
        // An invalid definition still counts as known, so that its uses are not reported too.
        for name in at.dropped().iter() {
            harnesses.push(Harness {
                name: name.clone(),
                ..Harness::default()
            });
        }
        for mut harness in harnesses {
            harness.layers.clone_from(&self.layers);
            if self.layers.is_empty() {
                harness.let_sandbox_use_variables();
            }
            let name = harness.name.clone();
            self.harnesses.insert(name, Rc::new(harness));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loading::document::Document;

    #[test]
    fn the_built_in_harnesses_pass_the_checks_that_a_users_would() {
        let source = Source {
            name: String::new(),
            path: "builtin.yaml".into(),
            text: include_str!("builtin.yaml").to_owned(),
        };
        let mut diagnostics = Diagnostics::default();
        let config = Document::<BuiltInFile>::load(Rc::new(source), &mut diagnostics).unwrap();
        Registry::default().add_layer(
            &config.value.harnesses,
            config.at().key("harnesses"),
            &mut diagnostics,
        );
        let problems = diagnostics.into_sorted().into_iter();
        let messages: Vec<_> = problems.map(|problem| problem.message).collect();
        assert!(messages.is_empty(), "{messages:?}");
    }
}
