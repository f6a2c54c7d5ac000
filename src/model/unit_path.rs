//! The path that names a unit: one run of a phase, of an item, of a try or of a pass.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A list of [`Segment`]s, such as `release/each[2]/try[1]/pass[3]/confirm`.
///
/// It is kept as its text, which is what is stored, compared and sorted. The default is the empty
/// path, to which the top-level phases are joined.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct UnitPath(String);

/// What stands between two slashes of a [`UnitPath`].
///
/// The id of a phase holds no brackets, so no other segment can be mistaken for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Segment<'a> {
    /// A phase of the workflow, by its id.
    Phase(&'a str),
    /// `each[0]`: one item of a phase's list, counted from 0.
    Item(usize),
    /// `try[1]`: one try of a phase, or one attempt at a swarm's task.
    Try(u32),
    /// `pass[1]`: one pass of a phase that repeats.
    Pass(u32),
    /// `task[id]`: one of a swarm's tasks.
    Task(&'a str),
    /// `explore[1]`: an attempt in which a swarm's worker finds its own work.
    Explore(u32),
    /// `planner[1]`: one time that a swarm asks its planner.
    Planner(u32),
    /// `merge[1]`: one batch of a swarm's merge queue.
    Batch(u32),
    /// `join[digest]`: the merge of several phases' commits, named by a digest of them.
    Join(&'a str),
    /// `continue[1]`: a follow-up, which counts as a top-level phase.
    FollowUp(u32),
    /// `land[pr]`: a part of the run's landing.
    Landing(&'a str),
    /// Any other text that ends in `]`, such as `each[x]` typed by a user.
    Unknown(&'a str),
}

impl<'a> Segment<'a> {
    /// Reads any text that holds no slash. Displaying the segment gives the same text back.
    pub fn parse(text: &'a str) -> Self {
        match text.strip_suffix(']') {
            Some(unclosed) => Self::parse_bracketed(unclosed).unwrap_or(Self::Unknown(text)),
            None => Self::Phase(text),
        }
    }

    /// Reads `kind[name`, whose closing bracket has been taken off.
    fn parse_bracketed(unclosed: &'a str) -> Option<Self> {
        let (kind, name) = unclosed.split_once('[')?;
        match kind {
            "each" => parse_number(name).map(Self::Item),
            "try" => parse_number(name).map(Self::Try),
            "pass" => parse_number(name).map(Self::Pass),
            "task" => Some(Self::Task(name)),
            "explore" => parse_number(name).map(Self::Explore),
            "planner" => parse_number(name).map(Self::Planner),
            "merge" => parse_number(name).map(Self::Batch),
            "join" => Some(Self::Join(name)),
            "continue" => parse_number(name).map(Self::FollowUp),
            "land" => Some(Self::Landing(name)),
            _ => None,
        }
    }

    pub fn is_phase(self) -> bool {
        matches!(self, Self::Phase(_) | Self::FollowUp(_))
    }

    /// Whether the segment is a try or a pass.
    pub fn is_repetition(self) -> bool {
        matches!(self, Self::Try(_) | Self::Pass(_))
    }
}

/// Reads a number only as flow writes one, since `01` or `+1` would be displayed as other text.
fn parse_number<T: FromStr>(text: &str) -> Option<T> {
    if text != "0" && text.starts_with(['0', '+']) {
        return None;
    }
    text.parse().ok()
}

impl fmt::Display for Segment<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Phase(text) | Self::Unknown(text) => formatter.write_str(text),
            Self::Item(index) => write!(formatter, "each[{index}]"),
            Self::Try(number) => write!(formatter, "try[{number}]"),
            Self::Pass(number) => write!(formatter, "pass[{number}]"),
            Self::Task(id) => write!(formatter, "task[{id}]"),
            Self::Explore(number) => write!(formatter, "explore[{number}]"),
            Self::Planner(number) => write!(formatter, "planner[{number}]"),
            Self::Batch(number) => write!(formatter, "merge[{number}]"),
            Self::Join(digest) => write!(formatter, "join[{digest}]"),
            Self::FollowUp(number) => write!(formatter, "continue[{number}]"),
            Self::Landing(name) => write!(formatter, "land[{name}]"),
        }
    }
}

impl UnitPath {
    /// The path of a unit directly inside this one.
    pub fn join(&self, segment: Segment<'_>) -> Self {
        if self.0.is_empty() {
            Self(segment.to_string())
        } else {
            Self(format!("{}/{segment}", self.0))
        }
    }

    pub fn phase(&self, id: &str) -> Self {
        self.join(Segment::Phase(id))
    }

    pub fn item(&self, index: usize) -> Self {
        self.join(Segment::Item(index))
    }

    pub fn nth_try(&self, number: u32) -> Self {
        self.join(Segment::Try(number))
    }

    pub fn pass(&self, number: u32) -> Self {
        self.join(Segment::Pass(number))
    }

    pub fn task(&self, id: &str) -> Self {
        self.join(Segment::Task(id))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The segments, outermost first.
    pub fn segments(&self) -> impl Iterator<Item = Segment<'_>> {
        self.0.split('/').map(Segment::parse)
    }

    /// The innermost segment, which tells what kind of unit this is.
    pub fn last_segment(&self) -> Segment<'_> {
        Segment::parse(self.name())
    }

    /// The text of the innermost segment.
    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// Whether the unit is a try or a pass.
    pub fn is_repetition(&self) -> bool {
        self.last_segment().is_repetition()
    }

    /// How many units are around this one. It is 0 for a top-level phase.
    pub fn depth(&self) -> usize {
        self.0.matches('/').count()
    }

    /// The unit directly around this one. None for a top-level phase.
    pub fn parent(&self) -> Option<Self> {
        let (parent, _) = self.0.rsplit_once('/')?;
        Some(Self(parent.to_owned()))
    }

    /// This path, and then the path of each unit around it, innermost first.
    pub fn and_ancestors(&self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self.clone()), Self::parent)
    }

    /// The path as users write it on the command line, which leaves out tries and passes.
    pub fn public(&self) -> String {
        self.text_of_segments(|segment| !segment.is_repetition())
    }

    /// The path of the phase's definition in the workflow, which holds only the ids of phases.
    pub fn definition(&self) -> String {
        self.text_of_segments(|segment| segment.is_phase())
    }

    fn text_of_segments(&self, is_wanted: impl Fn(Segment<'_>) -> bool) -> String {
        let texts = self.0.split('/');
        let wanted: Vec<&str> = texts
            .filter(|text| is_wanted(Segment::parse(text)))
            .collect();
        wanted.join("/")
    }

    /// The value of `FLOW_PHASE`: the public path, in which a part of a swarm, such as a task,
    /// counts as the swarm's own phase.
    pub fn of_phase(&self) -> String {
        let public = Self(self.public());
        match public.last_segment() {
            Segment::Phase(_) | Segment::Item(_) => public.0,
            _ => public.parent().unwrap_or(public).0,
        }
    }

    /// Whether the two paths name the same work, in the same try or in different ones.
    pub fn is_same_work_as(&self, other: &Self) -> bool {
        self.segments_but_tries().eq(other.segments_but_tries())
    }

    fn segments_but_tries(&self) -> impl Iterator<Item = Segment<'_>> {
        self.segments()
            .filter(|segment| !matches!(segment, Segment::Try(_)))
    }

    /// Whether this is the unit at `outer`, or a unit inside it.
    pub fn is_in(&self, outer: &Self) -> bool {
        starts_with_segments(&self.0, &outer.0)
    }

    /// Whether the path that a user wrote, with or without tries and passes, names this unit or one
    /// around it.
    pub fn is_within(&self, written: &str) -> bool {
        starts_with_segments(&self.0, written) || starts_with_segments(&self.public(), written)
    }

    /// As [`is_within`](Self::is_within), but a path that is written without its items stands for
    /// all of them.
    pub fn is_under(&self, written: &str) -> bool {
        self.is_within(written) || starts_with_segments(&self.definition(), written)
    }

    /// The path of the same phase in each earlier pass of the innermost loop, latest first.
    pub fn in_earlier_passes(&self) -> Vec<Self> {
        let segments: Vec<Segment<'_>> = self.segments().collect();
        for (position, segment) in segments.iter().enumerate().rev() {
            let Segment::Pass(current) = *segment else {
                continue;
            };
            let outside = &segments[..position];
            let inside = match &segments[position + 1..] {
                // The phase as a whole is wanted, and not one of its tries.
                [phase @ .., last] if last.is_repetition() => phase,
                phase => phase,
            };
            let in_pass = |number| {
                let pass = Self::default().join_all(outside).pass(number);
                pass.join_all(inside)
            };
            return (1..current).rev().map(in_pass).collect();
        }
        Vec::new()
    }

    fn join_all(self, segments: &[Segment<'_>]) -> Self {
        segments
            .iter()
            .fold(self, |path, segment| path.join(*segment))
    }
}

fn starts_with_segments(path: &str, start: &str) -> bool {
    path.strip_prefix(start)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl fmt::Display for UnitPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::damaged_text;

    fn path(text: &str) -> UnitPath {
        UnitPath(text.to_owned())
    }

    #[test]
    fn each_kind_of_segment_has_its_stored_text() {
        for (segment, text) in [
            (Segment::Phase("try"), "try"),
            (Segment::Item(0), "each[0]"),
            (Segment::Try(1), "try[1]"),
            (Segment::Pass(20), "pass[20]"),
            (Segment::Task("add a test"), "task[add a test]"),
            (Segment::Explore(2), "explore[2]"),
            (Segment::Planner(3), "planner[3]"),
            (Segment::Batch(4), "merge[4]"),
            (Segment::Join("0012abcd"), "join[0012abcd]"),
            (Segment::Landing("pr"), "land[pr]"),
            (Segment::Unknown("each[01]"), "each[01]"),
        ] {
            assert_eq!(segment.to_string(), text);
            assert_eq!(Segment::parse(text), segment);
        }
    }

    #[test]
    fn the_public_path_leaves_out_tries_and_passes() {
        let unit = path("release/each[2]/try[1]/pass[3]/confirm");
        assert_eq!(unit.public(), "release/each[2]/confirm");
    }

    #[test]
    fn the_path_of_a_definition_holds_only_phases() {
        let unit = path("release/each[x]/try[1]/build/task[a]");
        assert_eq!(unit.definition(), "release/build");
    }

    #[test]
    fn a_part_of_a_swarm_counts_as_the_swarms_phase() {
        assert_eq!(path("build/task[a]/try[2]").of_phase(), "build");
        assert_eq!(path("build/each[0]/try[2]").of_phase(), "build/each[0]");
        assert_eq!(path("land[pr]").of_phase(), "land[pr]");
    }

    #[test]
    fn tries_name_the_same_work_and_passes_do_not() {
        assert!(path("a/try[1]/b").is_same_work_as(&path("a/try[2]/b")));
        assert!(!path("a/pass[1]/b").is_same_work_as(&path("a/pass[2]/b")));
    }

    #[test]
    fn earlier_passes_are_those_of_the_innermost_loop() {
        assert_eq!(
            path("a/pass[2]/b/pass[3]/c/try[2]").in_earlier_passes(),
            [path("a/pass[2]/b/pass[2]/c"), path("a/pass[2]/b/pass[1]/c")]
        );
        assert_eq!(path("a/pass[2]").in_earlier_passes(), [path("a/pass[1]")]);
        assert_eq!(path("a/try[2]").in_earlier_passes(), []);
    }

    proptest::proptest! {
        #![proptest_config(damaged_text::config(2000))]

        #[test]
        fn any_text_is_split_into_segments_that_give_it_back(
            text in damaged_text::mangled(&["a/each[20]/try[1]/pass[3]/b/task[t1]", "land[pr]"]),
        ) {
            let unit = path(&text);
            let segments: Vec<String> = unit.segments().map(|part| part.to_string()).collect();
            assert_eq!(segments.join("/"), text);
        }
    }
}
