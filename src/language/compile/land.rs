//! Compiles `land`.

use super::Compiler;
use super::shape::Shape;
use crate::base::digest::Digest;
use crate::language::plan::Land;
use crate::language::workflow::land as written;
use crate::language::workflow::root::Isolation;
use crate::loading::diagnostic::Code;
use crate::loading::node::At;
use crate::model::Via;

impl Compiler<'_> {
    /// Compiles the keys whose values are needed before any phase runs.
    pub(super) fn land(&mut self) -> Land {
        let at = self.workflow.at().key("land");
        let mut land = Land::default();
        match &self.workflow.value.land {
            None => return land,
            Some(written::Land::Via(via)) => land.via = *via,
            Some(written::Land::Map(map)) => {
                land.via = map.via;
                land.branch = self.optional_template(map.branch.as_deref(), at.key("branch"));
                land.into = self.optional_template(map.into.as_deref(), at.key("into"));
                land.squash = map.squash;
                land.draft = map.draft;
            }
        }
        self.check_via_suits_workspace(land.via, at.key("via"));
        land.fingerprint = Digest::of(&at.node.to_json());
        land
    }

    fn check_via_suits_workspace(&mut self, via: Via, at: At) {
        let workspace = &self.workflow.value.workspace;
        if matches!(via, Via::Merge | Via::Pr) && workspace.isolation == Isolation::None {
            let message = "`isolation: none` makes no commits to land";
            self.diagnostics
                .error(Code::InvalidValue, at.place(), message)
                .help("remove one of the two");
        } else if via == Via::Merge && workspace.include_uncommitted {
            let message =
                "`include_uncommitted` would merge the checkout's own edits over themselves";
            self.diagnostics
                .error(Code::InvalidValue, at.place(), message)
                .help("commit them first, or land on a branch");
        }
    }

    /// Adds the keys that may name any phase, once the phases are in scope.
    pub(super) fn finish_land(&mut self, land: &mut Land) {
        let Some(written::Land::Map(map)) = &self.workflow.value.land else {
            return;
        };
        let at = self.workflow.at().key("land");
        self.scope.push_variable("moved", Shape::SCALAR);
        land.check = self.check(map.check.as_ref(), at.key("check"));
        self.scope.variables.pop();
        land.title = self.optional_template(map.title.as_deref(), at.key("title"));
        land.body = self.optional_template(map.body.as_deref(), at.key("body"));
    }
}
