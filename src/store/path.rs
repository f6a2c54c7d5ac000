//! Names one run of a phase, an item, a try or a pass.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Such as `release/each[2]/try[1]/pass[3]/confirm`. Ids hold no brackets, so the layers cannot be mistaken for phases.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct UnitPath(String);

impl UnitPath {
    pub fn phase(&self, id: &str) -> Self {
        Self(if self.0.is_empty() {
            id.to_owned()
        } else {
            format!("{}/{id}", self.0)
        })
    }

    pub fn item(&self, index: usize) -> Self {
        self.phase(&format!("each[{index}]"))
    }

    pub fn attempt(&self, number: u32) -> Self {
        self.phase(&format!("try[{number}]"))
    }

    pub fn pass(&self, number: u32) -> Self {
        self.phase(&format!("pass[{number}]"))
    }

    /// Work that is no phase of the workflow's, such as `planner[1]`, `merge[3]` or `land[pr]`.
    pub fn part(&self, kind: &str, name: impl fmt::Display) -> Self {
        self.phase(&format!("{kind}[{name}]"))
    }

    pub fn task(&self, id: &str) -> Self {
        self.part("task", id)
    }

    /// As in `FLOW_PHASE`: the public path, less the parts of a swarm.
    pub fn of_phase(&self) -> String {
        let public = self.public();
        match public.rsplit_once('/') {
            Some((swarm, last)) if last.ends_with(']') && !last.starts_with("each[") => {
                swarm.to_owned()
            }
            _ => public,
        }
    }

    /// Whether the two are the same work, or that work in different tries of a phase.
    pub fn is_rival_of(&self, other: &Self) -> bool {
        let is_kept = |part: &&str| !part.starts_with("try[");
        self.0
            .split('/')
            .filter(is_kept)
            .eq(other.0.split('/').filter(is_kept))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// As on the command line: without tries and passes.
    pub fn public(&self) -> String {
        self.0
            .split('/')
            .filter(|part| !is_repetition(part))
            .collect::<Vec<_>>()
            .join("/")
    }

    /// The path of the phase's definition: without items either.
    pub fn definition(&self) -> String {
        self.0
            .split('/')
            .filter(|part| !part.ends_with(']'))
            .collect::<Vec<_>>()
            .join("/")
    }

    /// Whether it is a try or a pass.
    pub fn is_repetition(&self) -> bool {
        is_repetition(self.name())
    }

    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    pub fn depth(&self) -> usize {
        self.0.matches('/').count()
    }

    pub fn parent(&self) -> Option<Self> {
        self.0
            .rsplit_once('/')
            .map(|(parent, _)| Self(parent.to_owned()))
    }

    pub fn and_ancestors(&self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self.clone()), Self::parent)
    }

    /// Whether what a user wrote names this unit or one around it, with or without its tries and passes.
    pub fn is_within(&self, written: &str) -> bool {
        let is_below = |path: &str| {
            path.strip_prefix(written)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        is_below(&self.0) || is_below(&self.public())
    }

    /// The same phase in each earlier pass of the innermost loop, latest first.
    pub fn in_earlier_passes(&self) -> Vec<Self> {
        let Some((before, rest)) = self.0.rsplit_once("/pass[") else {
            return Vec::new();
        };
        let (number, after) = rest.split_once(']').unwrap_or_default();
        let after = after
            .rsplit_once('/')
            .filter(|(_, last)| is_repetition(last))
            .map_or(after, |(phase, _)| phase);
        (1..number.parse().unwrap_or(0_u32))
            .rev()
            .map(|earlier| Self(format!("{before}/pass[{earlier}]{after}")))
            .collect()
    }
}

fn is_repetition(part: &str) -> bool {
    part.starts_with("try[") || part.starts_with("pass[")
}

impl fmt::Display for UnitPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}
