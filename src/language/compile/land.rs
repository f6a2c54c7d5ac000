//! Compiles `land`.

use super::Compiler;
use super::layers::Layers;
use super::shape::Shape;
use crate::base::digest::Digest;
use crate::language::plan::{Describer, Follow, Land, Workspace};
use crate::language::workflow::land as written;
use crate::language::workflow::root::Isolation;
use crate::loading::diagnostic::Code;
use crate::loading::node::At;
use crate::model::{Access, HistoryStyle, LandFlags, Via};

impl Compiler<'_> {
    /// Compiles `land` from these files. The workflow's phases must be in scope.
    pub(super) fn land(&mut self, layers: &Layers, workspace: &Workspace) -> Land {
        let mut land = Land {
            fingerprint: fingerprint(layers, self.bindings.land_flags),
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
        let flags = self.bindings.land_flags.cloned().unwrap_or_default();
        land.history = flags.history.unwrap_or(self.history_style(layers));
        land.draft = flags.is_draft || find("draft").is_some_and(|(map, _)| map.draft);
        land.signs = find("sign").is_some_and(|(map, _)| map.sign);
        land.signs_off = find("signoff").is_some_and(|(map, _)| map.signoff);
        land.runs_hooks = find("hooks").is_some_and(|(map, _)| map.hooks);
        land.labels = find("labels").map_or(Vec::new(), |(map, _)| map.labels.0.clone());
        let reviewers = find("reviewers")
            .into_iter()
            .flat_map(|(map, _)| &map.reviewers.0);
        land.reviewers = reviewers
            .map(|it| it.trim_start_matches('@').to_owned())
            .collect();
        land.describe =
            find("describe").and_then(|(map, at)| self.describer(map.describe.as_ref()?, at));
        land.follow = find("follow").and_then(|(map, at)| self.follow(map.follow.as_ref()?, at));
        if flags.follows {
            land.follow.get_or_insert_default();
        }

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

    fn follow(&mut self, written: &written::Follow, at: At) -> Option<Follow> {
        let default = Follow::default();
        let map = match written {
            written::Follow::Switch(is_on) => return is_on.then_some(default),
            written::Follow::Map(map) => map,
        };
        Some(Follow {
            mends_checks: map.checks.unwrap_or(default.mends_checks),
            hears_comments: map.comments.unwrap_or(default.hears_comments),
            merges: map.merge,
            max: map.max.unwrap_or(default.max),
            wait: self
                .time_limit(map.wait.as_ref(), at.key("wait"))
                .unwrap_or(default.wait),
        })
    }

    fn describer(&mut self, written: &written::Describe, at: At) -> Option<Describer> {
        match written {
            written::Describe::Switch(false) => None,
            written::Describe::Switch(true) => Some(Describer::LastAuthor {
                fallback: self.auto_agent(Access::Read),
            }),
            written::Describe::Agent(agent) => {
                Some(Describer::Named(self.agent(agent, at, Access::Read)))
            }
        }
    }

    /// `history` and `squash` are one setting, which the first file that has either decides.
    fn history_style(&mut self, layers: &Layers) -> HistoryStyle {
        for layer in layers.iter() {
            let Some(map) = layer.land.and_then(written::Land::map) else {
                continue;
            };
            match (map.history, layer.root.key("land").get("squash")) {
                (None, None) => continue,
                (None, Some(_)) if map.squash => return HistoryStyle::Squash,
                (None, Some(_)) => return HistoryStyle::Rounds,
                (Some(style), None) => return style,
                (Some(_), Some(squash)) => {
                    let message = "`squash` and `history` cannot be used together";
                    self.diagnostics
                        .error(Code::InvalidValue, squash.key_place(), message)
                        .help("keep only `history`");
                }
            }
        }
        HistoryStyle::default()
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

/// Digest of `land` as it is written in these files, and of the flags that override it.
fn fingerprint(layers: &Layers, flags: Option<&LandFlags>) -> Digest {
    let written = layers.iter().filter_map(|layer| layer.root.get("land"));
    let mut written: Vec<_> = written.map(|at| at.node.to_json()).collect();
    written.extend(
        flags
            .filter(|it| !it.is_empty())
            .map(|it| serde_json::json!(it)),
    );
    match written.as_slice() {
        [] => Digest::default(),
        [only] => Digest::of(only),
        several => Digest::of(&several),
    }
}
