//! Compiles `land`.

use super::Compiler;
use super::layers::Layers;
use super::shape::Shape;
use crate::base::digest::Digest;
use crate::language::plan::{Land, Workspace};
use crate::language::workflow::land as written;
use crate::language::workflow::root::Isolation;
use crate::loading::diagnostic::Code;
use crate::loading::node::At;
use crate::model::Via;

impl Compiler<'_> {
    /// Compiles `land` from these files. The workflow's phases must be in scope.
    pub(super) fn land(&mut self, layers: &Layers, workspace: &Workspace) -> Land {
        let mut land = Land {
            fingerprint: fingerprint(layers),
            ..Land::default()
        };
        if let Some((layer, at)) = layers.find("land", "via") {
            land.via = layer.land.map_or(Via::default(), written::Land::via);
            self.check_via_suits_workspace(land.via, workspace, at);
        }
        let find = |key| {
            let (layer, at) = layers.find("land", key)?;
            Some((layer.land?.map()?, at))
        };
        land.squash = find("squash").is_some_and(|(map, _)| map.squash);
        land.draft = find("draft").is_some_and(|(map, _)| map.draft);

        // These two are needed before any phase has run, so they cannot name one.
        let phases = std::mem::take(&mut self.scope.frames);
        land.branch =
            find("branch").and_then(|(map, at)| self.optional_template(map.branch.as_deref(), at));
        land.into =
            find("into").and_then(|(map, at)| self.optional_template(map.into.as_deref(), at));
        self.scope.frames = phases;

        self.scope.push_variable("moved", Shape::SCALAR);
        land.check = find("check").and_then(|(map, at)| self.check(map.check.as_ref(), at));
        self.scope.variables.pop();
        land.title =
            find("title").and_then(|(map, at)| self.optional_template(map.title.as_deref(), at));
        land.body =
            find("body").and_then(|(map, at)| self.optional_template(map.body.as_deref(), at));
        land
    }

    fn check_via_suits_workspace(&mut self, via: Via, workspace: &Workspace, at: At) {
        if matches!(via, Via::Merge | Via::Pr) && workspace.isolation == Isolation::None {
            let message = "`isolation: none` makes no commits to land";
            self.diagnostics
                .error(Code::InvalidValue, at.place(), message)
                .help("remove one of the two, or give the workflow `land: branch`");
        } else if via == Via::Merge && workspace.include_uncommitted {
            let message =
                "`include_uncommitted` would merge the checkout's own edits over themselves";
            self.diagnostics
                .error(Code::InvalidValue, at.place(), message)
                .help("commit them first, or land on a branch");
        }
    }
}

/// Digest of `land` as it is written in these files.
fn fingerprint(layers: &Layers) -> Digest {
    let written = layers.iter().filter_map(|layer| layer.root.get("land"));
    let written: Vec<_> = written.map(|at| at.node.to_json()).collect();
    match written.as_slice() {
        [] => Digest::default(),
        [only] => Digest::of(only),
        several => Digest::of(&several),
    }
}
