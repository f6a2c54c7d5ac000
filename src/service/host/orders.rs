//! The engine's side of orders: carries out what other processes ask of it, and replies to each.

use crate::base::error::Result;
use crate::engine::{Control, Stop};
use crate::language::plan::Plan;
use crate::model::swarm::SwarmEvent;
use crate::model::{Answer, Event, Order, OrderId, OrderReply, UnitPath};
use crate::store::Journal;

pub struct OrderReader<'a> {
    journal: &'a Journal,
    plan: &'a Plan,
    control: &'a Control,
    /// An order stays in the table of orders if its reply cannot be written, and must not be
    /// carried out a second time.
    last_carried_out: Option<OrderId>,
}

impl<'a> OrderReader<'a> {
    pub fn new(journal: &'a Journal, plan: &'a Plan, control: &'a Control) -> Self {
        Self {
            journal,
            plan,
            control,
            last_carried_out: None,
        }
    }

    pub fn carry_out_new_orders(&mut self) {
        let store = &self.journal.store;
        let run = self.journal.state().id.clone();
        // Orders that cannot be read at this moment stay in their table for the next tick.
        let Ok(orders) = store.orders_after(&run, self.last_carried_out) else {
            return;
        };
        for waiting in orders {
            self.last_carried_out = Some(waiting.id);
            let reply = match waiting.order {
                Some(order) => self.carry_out(order),
                None => OrderReply::Unknown,
            };
            // Without a reply, the sender waits until it gives up or the engine ends.
            let _ = store.reply_to_order(waiting.id, &reply);
        }
    }

    /// A journal that cannot be written to stops the run, as it does anywhere else in the engine.
    fn carry_out(&self, order: Order) -> OrderReply {
        self.try_to_carry_out(order).unwrap_or_else(|error| {
            let reason = error.to_string();
            self.control.stop(Stop::AfterCalls, &reason);
            OrderReply::Failed { reason }
        })
    }

    fn try_to_carry_out(&self, order: Order) -> Result<OrderReply> {
        let control = self.control;
        match order {
            Order::Stop => {
                // The run must stop even if the notice cannot be written.
                let notice = "asked to stop once the running calls have ended";
                let _ = self.journal.notice(notice);
                control.stop(Stop::AfterCalls, "stopped by `flow stop`");
            }
            Order::Kill => control.stop(Stop::Now, "stopped by `flow kill`"),
            Order::KillCall(id, reason) => control.cancel_call(id, reason),
            Order::Answer(step, answer) => control.answer(self.journal, step, answer.into())?,
            Order::AnswerWithNote(step, value, note) => {
                let note = Some(note);
                control.answer(self.journal, step, Answer { value, note })?;
            }
            Order::Tasks(path, change) => return self.change_tasks(path, change),
            Order::Continue(request) => {
                if !control.add_request(self.journal, request)? {
                    return Ok(OrderReply::TooLate);
                }
            }
            Order::Tell(note) => {
                if !control.add_note(self.journal, self.plan, note)? {
                    return Ok(OrderReply::TooLate);
                }
            }
        }
        Ok(OrderReply::Accepted)
    }

    fn change_tasks(&self, path: UnitPath, change: SwarmEvent) -> Result<OrderReply> {
        if !self.swarm_takes_tasks(&path) {
            return Ok(OrderReply::TooLate);
        }
        self.journal.append(Event::Swarm { path, change })?;
        Ok(OrderReply::Accepted)
    }

    /// A swarm that has not begun takes tasks too, and finds them when it begins.
    fn swarm_takes_tasks(&self, path: &UnitPath) -> bool {
        let state = self.journal.state();
        let conclusion = state.conclusion(path).map(|conclusion| &**conclusion);
        let swarm = state.swarms.get(path);
        swarm.is_none_or(|swarm| swarm.takes_tasks(conclusion))
    }
}
