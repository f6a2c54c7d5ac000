//! Builds the cards of phases, and of their items, tries and passes.

use super::{PhaseCard, RunView};
use crate::base::text;
use crate::model::{PhaseStatus, RunStatus, Segment, UnitPath};
use crate::view::progress::Progress;
use crate::view::status::UnitStatus;
use crate::view::unit::{is_part_of_phase, result_details};

impl RunView<'_> {
    /// The cards one level below `parent`: its items, tries or passes, or else the phases in it.
    ///
    /// The empty path gives the run's top-level phases.
    pub fn child_cards(&self, parent: &UnitPath) -> Vec<PhaseCard> {
        let state = self.state;
        let definition = parent.definition();
        let is_top_level = definition.is_empty();
        let mut cards = Vec::new();
        if is_top_level && state.outline.is_empty() {
            // Without an outline in the journal, only the ids of the phases are known.
            for id in &state.phases {
                cards.push(self.phase_card(parent.phase(id), &[]));
            }
            return cards;
        }
        if let Some(count) = state.units.get(parent).and_then(|unit| unit.item_count) {
            // An item that waits for its turn is not in the journal yet.
            let items = (0..count).map(|index| parent.item(index));
            return items.map(|path| self.phase_card(path, &[])).collect();
        }
        if !is_top_level {
            for path in state.units.keys() {
                if is_part_of_phase(path) && path.parent().as_ref() == Some(parent) {
                    cards.push(self.phase_card(path.clone(), &[]));
                }
            }
        }
        if cards.is_empty() {
            for phase in &state.outline {
                let (group, id) = phase.path.rsplit_once('/').unwrap_or(("", &phase.path));
                if group == definition {
                    cards.push(self.phase_card(parent.phase(id), &phase.needs));
                }
            }
        }
        cards
    }

    pub fn phase_card(&self, path: UnitPath, needs: &[String]) -> PhaseCard {
        let unit = self.state.units.get(&path);
        let conclusion = unit.and_then(|unit| unit.ended.as_ref());
        let result = conclusion.map(|conclusion| &conclusion.result);
        let mut details = result.map(result_details).unwrap_or_default();
        details.splice(..0, unit.and_then(|unit| unit.item.clone()));
        if let Some(description) = self.state.descriptions.get(path.as_str()) {
            details.push(text::headline(description, 80));
        }
        PhaseCard {
            name: match unit.and_then(|unit| unit.item.as_ref()) {
                Some(item) => format!("{} ({item})", path.name()),
                None => path.name().to_owned(),
            },
            progress: Progress::of_items(self.state, &path).map(|progress| progress.brief()),
            status: match result {
                Some(result) => result.status.into(),
                None => self.status_without_result(&path),
            },
            started_at: match result {
                Some(result) => result.started_at,
                None => unit.and_then(|unit| unit.started_at),
            },
            ended_at: match result {
                Some(result) => result.ended_at,
                None => self.ended_at(),
            },
            cost_usd: unit.and_then(|unit| unit.cost_usd),
            detail: details.join(", "),
            needs: needs.to_vec(),
            path,
        }
    }

    fn status_without_result(&self, path: &UnitPath) -> UnitStatus {
        // A question stays open when the engine has gone, but nothing else goes on without one.
        if let Some(status) = self.active_units.status(path)
            && (self.has_engine() || status == UnitStatus::Waiting)
        {
            return status;
        }
        // A unit that had begun when its run stopped or crashed takes the run's status.
        if self.state.units.contains_key(path) && self.status != RunStatus::Waiting {
            return self.status.into();
        }
        let mut ancestors = path.and_ancestors();
        let Some(enclosing) = ancestors.find_map(|path| self.state.conclusion(&path)) else {
            return UnitStatus::Pending;
        };
        let is_unstarted_item =
            matches!(path.last_segment(), Segment::Item(_)) && !self.state.units.contains_key(path);
        if is_part_of_phase(path) && !is_unstarted_item {
            return UnitStatus::Ended;
        }
        // The group around this phase has ended without starting it.
        match enclosing.result.status {
            PhaseStatus::Failed | PhaseStatus::Blocked => UnitStatus::Blocked,
            PhaseStatus::Succeeded | PhaseStatus::Skipped => UnitStatus::Skipped,
        }
    }
}
