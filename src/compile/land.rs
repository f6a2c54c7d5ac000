//! Compiles `land`.

use std::rc::Rc;

use super::Compiler;
use super::plan::Land;
use crate::digest::Digest;
use crate::workflow::diagnostic::Code;
use crate::workflow::land::{self as written, Via};
use crate::workflow::root::Isolation;

impl Compiler<'_> {
    /// The keys that are settled before any phase runs.
    pub(super) fn land(&mut self) -> Land {
        let (workspace, at) = (
            &self.workflow.value.workspace,
            self.workflow.at().key("land"),
        );
        let land = match &self.workflow.value.land {
            None => return Land::default(),
            Some(written::Land::Via(via)) => Land {
                via: *via,
                ..Land::default()
            },
            Some(written::Land::Map(map)) => Land {
                via: map.via,
                branch: self.optional_template(map.branch.as_deref(), at.key("branch")),
                into: self.optional_template(map.into.as_deref(), at.key("into")),
                squash: map.squash,
                draft: map.draft,
                ..Land::default()
            },
        };
        let obstacle = match land.via {
            Via::Merge | Via::Pr if workspace.isolation == Isolation::None => Some((
                "`isolation: none` makes no commits to land",
                "remove one of the two",
            )),
            Via::Merge if workspace.include_uncommitted => Some((
                "`include_uncommitted` would merge the checkout's own edits over themselves",
                "commit them first, or land on a branch",
            )),
            _ => None,
        };
        if let Some((message, help)) = obstacle {
            self.diagnostics
                .error(Code::InvalidValue, at.key("via").place(), message)
                .help(help);
        }
        Land {
            fingerprint: Digest::of(&at.node.to_json()),
            ..land
        }
    }

    /// The keys that see every phase.
    pub(super) fn finish_land(&mut self, land: Land) -> Land {
        let (Some(written::Land::Map(map)), at) =
            (&self.workflow.value.land, self.workflow.at().key("land"))
        else {
            return land;
        };
        Land {
            check: map
                .check
                .as_ref()
                .map(|check| Rc::new(self.check(check, at.key("check")))),
            title: self.optional_template(map.title.as_deref(), at.key("title")),
            body: self.optional_template(map.body.as_deref(), at.key("body")),
            ..land
        }
    }
}
